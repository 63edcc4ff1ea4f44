"""Tensors that compute like NumPy's arrays, and add TOSA operators to a graph as they do."""
