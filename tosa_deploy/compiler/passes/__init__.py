"""The passes, one to a file. Each takes a body and gives its new nodes; pipeline.py has their order."""
