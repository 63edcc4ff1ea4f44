"""Take a TOSA graph to a microcontroller or NPU, and prove that it computes the right thing there."""
