/* What the kernels ask of the C compiler, whatever flags they are built with. Not part of the public API. */
#ifndef TD_COMPILER_H
#define TD_COMPILER_H

/* Each float operation must be rounded once, as written. By default both compilers fuse a product with a
 * sum. gcc can be told to drop fast math too, but clang cannot on most embedded targets. */
#if defined(__clang__)
#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "-ffast-math and -Ofast change tosa-deploy's results: add -fno-fast-math for its files"
#endif
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Woverlength-strings" /* -pedantic counts the assembly loops as strings */
/* No macro tells of -funsafe-math-optimizations and its parts, so they are switched off. */
#if __clang_major__ >= 13
#pragma clang fp reassociate(off)
#endif
#if __clang_major__ >= 18
#pragma clang fp reciprocal(off)
#endif
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off", "no-fast-math", "no-strict-aliasing")
#endif

/* TD_APART keeps a hot loop out of its caller, where it would have to share the registers. TD_INLINE has a
 * function compiled anew for each caller's constant arguments. Without optimization each copy would only
 * add its variables to the caller's stack frame. */
#if defined(__GNUC__) && defined(__OPTIMIZE__)
#define TD_APART __attribute__((noinline))
#define TD_INLINE inline __attribute__((always_inline))
#else
#define TD_APART
#define TD_INLINE inline
#endif

/* For the elements of a kernel that works in place, reading one type and writing another over it. */
#if defined(__GNUC__)
#define TD_MAY_ALIAS __attribute__((may_alias))
#else
#define TD_MAY_ALIAS
#endif

/* Whether a word can be loaded from any address. Elsewhere that takes four loads, or a call. */
#if defined(__ARM_FEATURE_UNALIGNED) || !(defined(__arm__) || defined(__riscv) || defined(__XTENSA__))
#define TD_UNALIGNED_WORDS 1
#else
#define TD_UNALIGNED_WORDS 0
#endif

/* A freestanding toolchain may lack string.h, and would not inline what it declares. */
#if defined(__GNUC__)
#define td_memcpy __builtin_memcpy
#define td_memmove __builtin_memmove
#define td_memset __builtin_memset
#else
#include <string.h>
#define td_memcpy memcpy
#define td_memmove memmove
#define td_memset memset
#endif

#endif
