/* A board's script names the regions CODE and DATA and the size of the stack, includes this,
   then says where the link's RAM is. */
ENTRY(td_reset)

SECTIONS
{
    .text : { KEEP(*(.boot)) *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) *(.got .got.*) } > CODE
    .ARM.exidx : { *(.ARM.exidx*) } > CODE
    .td_program : ALIGN(16) { *(.td_program) } > CODE

    /* First in DATA, so that an overflow runs off the end of memory instead of into variables. */
    .stack (NOLOAD) : { td_stack_start = .; . += td_stack_bytes; td_stack_end = .; } > DATA
    .data : ALIGN(16) { td_data_start = .; *(.data .data.* .sdata .sdata.*) td_data_end = .; }
        > DATA AT > CODE
    td_data_image = LOADADDR(.data);
    .bss (NOLOAD) : { td_bss_start = .; *(.bss .bss.* .sbss .sbss.* COMMON) td_bss_end = .; } > DATA
}
