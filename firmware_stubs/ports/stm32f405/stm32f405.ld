/* The real chip's limits. Its 64 KiB of core-coupled RAM is left free. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x08000000, LENGTH = 1M
    DATA (rw) : ORIGIN = 0x20000000, LENGTH = 128K
}
td_stack_bytes = 4K;

INCLUDE sections.ld

td_ram_start = td_bss_end;
td_ram_end = ORIGIN(DATA) + LENGTH(DATA);
