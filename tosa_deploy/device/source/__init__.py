"""An imported model file in its own runtime, as a device."""
