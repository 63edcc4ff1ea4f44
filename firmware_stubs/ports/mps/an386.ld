/* For AN385 too. The link has the 16 MiB of PSRAM. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 4M
    DATA (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
td_stack_bytes = 16K;

INCLUDE sections.ld

td_ram_start = 0x21000000;
td_ram_end = td_ram_start + 16M;
