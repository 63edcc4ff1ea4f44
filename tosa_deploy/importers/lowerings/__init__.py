"""What the importers share: the TOSA that computes one operation of a source model."""
