"""Everything that runs a graph, behind one interface."""
