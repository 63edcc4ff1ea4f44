/* Whole functions in Thumb assembly, for the inner loops that need all 14 registers.
 *
 * They are naked C functions, since link-time optimization does not see what file-scope assembly defines. */
#ifndef TD_ASSEMBLY_H
#define TD_ASSEMBLY_H

/* Some flags put code even into a naked function, where it would overwrite the arguments. */
#if __has_attribute(no_stack_protector)
#define TD_NO_PROTECTOR no_stack_protector,
#else
#define TD_NO_PROTECTOR optimize("no-stack-protector"),
#endif
#if __has_attribute(no_profile_instrument_function)
#define TD_NO_PROFILING no_profile_instrument_function,
#else
#define TD_NO_PROFILING
#endif

/* Or gcc could believe that the function leaves its caller's registers alone. */
#if __has_attribute(noipa)
#define TD_OPAQUE noipa,
#else
#define TD_OPAQUE noinline,
#endif

/* The assembler works out an ADR as if its section began on a word, and does not ask the linker for that. */
#define TD_ASSEMBLY                                                                                          \
    __attribute__((TD_NO_PROTECTOR TD_NO_PROFILING TD_OPAQUE no_instrument_function, naked, aligned(4)))
#define TD_IN_REGISTER __attribute__((unused))

/* TD_LANDING starts each function. TD_JUMP goes to the address at `place`, and may overwrite `spare`.
 * Under branch target identification, a call or a load of the PC must land on a BTI; a MOV need not.
 * A compiler need not add a BTI to a naked function, and a second one does no harm. */
#if defined(__ARM_FEATURE_BTI_DEFAULT)
#define TD_LANDING ".inst.w 0xf3af800f\n" /* BTI */
#define TD_JUMP(place, spare) "ldr " spare ", " place "\n mov pc, " spare "\n"
#else
#define TD_LANDING
#define TD_JUMP(place, spare) "ldr pc, " place "\n"
#endif

#endif
