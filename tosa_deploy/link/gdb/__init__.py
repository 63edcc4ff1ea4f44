"""The protocol, carried through a GDB server and a mailbox in the board's RAM."""
