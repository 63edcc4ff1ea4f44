"""What TOSA says, as data: element types, levels, targets and one entry per operator."""
