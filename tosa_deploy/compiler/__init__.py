"""Turns a graph into the program that a device runs."""
