/* The core starts in the Secure state. The link has the 16 MiB of PSRAM. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x10000000, LENGTH = 4M
    DATA (rw) : ORIGIN = 0x38000000, LENGTH = 2M
}
td_stack_bytes = 16K;

INCLUDE sections.ld

td_ram_start = 0x80000000;
td_ram_end = td_ram_start + 16M;
