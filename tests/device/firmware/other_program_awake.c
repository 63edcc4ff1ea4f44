/* QEMU 7.2's stub can neither wake a core nor give it privilege, but by a reset. */
#define STAYS_AWAKE_AND_PRIVILEGED
#include "other_program.c"
