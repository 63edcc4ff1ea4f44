"""Judges a device's results: tolerances, random inputs and the first wrong layer."""
