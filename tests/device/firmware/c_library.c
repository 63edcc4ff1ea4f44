/* What a user's C library and start-up code would bring, beyond td_bare_metal.c. */
#include "td_bare_metal.h"

void *memmove(void *destination, const void *source, size_t size);
void *memset(void *destination, int value, size_t size);

#define ALL_ALIGNMENTS(name, parameters, body)                                                               \
    void name parameters { body; }                                                                           \
    void name##4 parameters { body; }                                                                        \
    void name##8 parameters { body; }

ALL_ALIGNMENTS(__aeabi_memcpy, (void *to, const void *from, size_t size), memmove(to, from, size))
ALL_ALIGNMENTS(__aeabi_memmove, (void *to, const void *from, size_t size), memmove(to, from, size))
ALL_ALIGNMENTS(__aeabi_memset, (void *to, size_t size, int value), memset(to, value, size))
ALL_ALIGNMENTS(__aeabi_memclr, (void *to, size_t size), memset(to, 0, size))

const uintptr_t __stack_chk_guard = 0x5AFE57AC;

void __stack_chk_fail(void)
{
    __builtin_trap();
}

void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}

/* Like any real hook, these overwrite the registers that a call may. */
static void overwrite_registers(void)
{
    __asm__ volatile(".syntax unified\n movs r0, #255\n .irp each, r1, r2, r3, r12\n mov \\each, r0\n .endr"
                     ::: "r0", "r1", "r2", "r3", "r12", "cc");
}

void __cyg_profile_func_enter(void *function, void *caller)
{
    (void)function, (void)caller;
    overwrite_registers();
}

void __cyg_profile_func_exit(void *function, void *caller)
{
    (void)function, (void)caller;
    overwrite_registers();
}
