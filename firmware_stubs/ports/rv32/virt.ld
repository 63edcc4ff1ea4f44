/* One RAM of 128 MiB, divided up. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x80000000, LENGTH = 16M
    DATA (rw) : ORIGIN = 0x81000000, LENGTH = 16M
}
td_stack_bytes = 16K;

INCLUDE sections.ld

td_ram_start = 0x82000000;
td_ram_end = td_ram_start + 64M;
