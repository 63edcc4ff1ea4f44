"""Judges a graph against the specification and a target."""
