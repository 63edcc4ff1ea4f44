/* The agent lives wholly in RAM. The host defines td_origin and td_buffer_bytes, and writes every section up to .bss. */
ENTRY(td_reset)

SECTIONS
{
    . = td_origin;
    .text : {
        KEEP(*(.boot)) KEEP(*(.boot.code)) *(.rodata .rodata.*) *(.got .got.*)
        . = MAX(., 1024); /* QEMU single-steps all code in the page of a breakpoint */
        *(.text .text.*)
    }
    .ARM.exidx : { *(.ARM.exidx*) }
    .data : ALIGN(16) { td_data_start = .; *(.td_program) *(.data .data.*) td_data_end = .; }
    td_data_image = td_data_start;
    .bss (NOLOAD) : { td_bss_start = .; *(.bss .bss.* COMMON) td_bss_end = .; }

    /* A stack that overflows reaches the outbox first, which is idle while the agent computes. */
    .mailbox (NOLOAD) : ALIGN(16) {
        td_settings = .; . += 48;
        td_inbox = .; . += 8 + td_buffer_bytes;
        td_outbox = .; . += 8 + td_buffer_bytes;
        . = ALIGN(16);
        td_stack_start = .; . += 4K; td_stack_end = .;
    }
    td_ram_start = td_stack_end; /* until td_board_init reads the settings */
    td_ram_end = td_stack_end;
}
