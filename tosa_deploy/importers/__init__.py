"""From a framework's model file to plain TOSA."""
