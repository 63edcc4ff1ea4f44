"""Any Cortex-M board behind a GDB server."""
