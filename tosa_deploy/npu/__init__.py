"""Ethos-U NPUs."""
