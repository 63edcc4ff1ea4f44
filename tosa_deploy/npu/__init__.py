"""Ethos-U NPUs: which operators they run, Vela, and a model that executes its command streams."""
