"""Reads a .tflite file, and lowers it to TOSA that computes what TFLite Micro's reference kernels do."""
