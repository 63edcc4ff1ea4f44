"""Each command's whole job, as a function. The command line only parses, calls these and prints."""
