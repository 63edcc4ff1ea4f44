"""The host's side of the serial protocol: lines, frames, sessions and commands."""
