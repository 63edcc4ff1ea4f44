"""Judges a device's results: tolerances, the first wrong layer and regression suites."""
