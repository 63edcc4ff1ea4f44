"""What the compiler writes: a program's bytes, the host's notes on it, and a build's table of kernels."""
