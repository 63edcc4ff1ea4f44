# The tosa-deploy component for ESP-IDF. Its name is that of this folder.
idf_component_register(SRCS "src/tosa_deploy.c" INCLUDE_DIRS "src")
