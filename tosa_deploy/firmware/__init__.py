"""Builds and exports `firmware_stubs`, and runs its images natively or under QEMU."""
