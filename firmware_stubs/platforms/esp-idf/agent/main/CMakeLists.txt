# With no REQUIRES, main may use every component. The drivers' components differ between versions.
idf_component_register(SRCS "main.c")
