"""Estimates a Cortex-M core's cycles from the instructions that QEMU executes."""
