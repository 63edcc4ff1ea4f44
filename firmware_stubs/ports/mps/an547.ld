/* Code in the ITCM, variables in the 4 MiB of SRAM, and the link in the DDR. */
MEMORY
{
    CODE (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    DATA (rw) : ORIGIN = 0x21000000, LENGTH = 4M
}
td_stack_bytes = 16K;

INCLUDE sections.ld

td_ram_start = 0x60000000;
td_ram_end = td_ram_start + 256M;
