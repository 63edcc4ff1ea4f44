"""The NumPy simulator."""
