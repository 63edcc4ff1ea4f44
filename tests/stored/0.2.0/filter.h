/* Written by tosa-deploy. */
#ifndef FILTER_PACKAGE_H
#define FILTER_PACKAGE_H

#include <stdint.h>

/* The functions at the end need the runtime's header, beside this one or on the include path. */
#if !defined(__has_include)
#include "tosa_deploy.h"
#elif __has_include("tosa_deploy.h")
#include "tosa_deploy.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* For td_load, in td_runtime.h. */
#define FILTER_PROGRAM_BYTES 713u
extern const uint8_t filter_program[713];
#define FILTER_ARENA_BYTES 56u
extern uint8_t filter_arena[56];

/* The arena's two parts, for a td_memory. */
#define FILTER_SCRATCH_BYTES 56u
#define FILTER_STATE_BYTES 20u
#if defined(TD_KERNEL_ABI) && (TD_PROGRAM_VERSION != 1 || TD_KERNEL_ABI != 1)
#error "This program is for another version of the runtime: pack the model again."
#endif

/* By position, as td_input takes them. real = SCALE * (stored - ZERO_POINT). */
#define FILTER_INPUT_COUNT 1u
#define FILTER_INPUT_0_NAME "sample"
#define FILTER_INPUT_0_TYPE "int8"
#define FILTER_INPUT_0_BYTES 4u
#define FILTER_INPUT_0_ELEMENTS 4u
#define FILTER_INPUT_0_RANK 4u
#define FILTER_INPUT_0_SHAPE {1, 1, 1, 4}

/* By position, as td_output takes them. real = SCALE * (stored - ZERO_POINT). */
#define FILTER_OUTPUT_COUNT 2u
#define FILTER_OUTPUT_0_NAME "smoothed"
#define FILTER_OUTPUT_0_TYPE "int8"
#define FILTER_OUTPUT_0_BYTES 4u
#define FILTER_OUTPUT_0_ELEMENTS 4u
#define FILTER_OUTPUT_0_RANK 4u
#define FILTER_OUTPUT_0_SHAPE {1, 1, 1, 4}
#define FILTER_OUTPUT_1_NAME "peak_so_far"
#define FILTER_OUTPUT_1_TYPE "int8"
#define FILTER_OUTPUT_1_BYTES 4u
#define FILTER_OUTPUT_1_ELEMENTS 4u
#define FILTER_OUTPUT_1_RANK 4u
#define FILTER_OUTPUT_1_SHAPE {1, 1, 1, 4}

/* td_variable takes a UID. */
#define FILTER_VARIABLE_COUNT 2u
#define FILTER_VARIABLE_0_UID 7u
#define FILTER_VARIABLE_0_NAME "history"
#define FILTER_VARIABLE_0_TYPE "int8"
#define FILTER_VARIABLE_0_BYTES 12u
#define FILTER_VARIABLE_0_ELEMENTS 12u
#define FILTER_VARIABLE_0_RANK 4u
#define FILTER_VARIABLE_0_SHAPE {1, 3, 1, 4}
#define FILTER_VARIABLE_1_UID 8u
#define FILTER_VARIABLE_1_NAME "peak"
#define FILTER_VARIABLE_1_TYPE "int8"
#define FILTER_VARIABLE_1_BYTES 4u
#define FILTER_VARIABLE_1_ELEMENTS 4u
#define FILTER_VARIABLE_1_RANK 4u
#define FILTER_VARIABLE_1_SHAPE {1, 1, 1, 4}

/* Consecutive invocations straight after td_load, one after another in each array. */
#define FILTER_GOLDEN_COUNT 4u
#define FILTER_GOLDEN_INPUT_0_BYTES 16u
extern const uint8_t filter_golden_input_0[16];
#define FILTER_GOLDEN_OUTPUT_0_BYTES 16u
extern const uint8_t filter_golden_output_0[16];
#define FILTER_GOLDEN_OUTPUT_1_BYTES 16u
extern const uint8_t filter_golden_output_1[16];

#if defined(TD_MODEL_H) && !defined(TD_WITHOUT_MODEL_API)

/* Verifies the program and resets its state. It runs in filter_arena. */
td_status filter_init(void);

/* The same, in memory of your own. `options` may be NULL. */
td_status filter_init_with(const td_memory *memory, const td_options *options);

/* Write every input first. The outputs last until an input in the same scratch is written. */
td_status filter_run(void);

/* Gives the variables their initial values. */
td_status filter_reset(void);

/* For the rest of the runtime's functions. */
td_runtime *filter_runtime(void);

/* Checks the program and runs the goldens, initialising if need be. Leaves the state reset. */
td_status filter_selftest(void);

/* Input 0: tensor<1x1x1x4xi8>. NULL until the model is initialised. */
static inline int8_t *filter_input_0(void)
{
    return (int8_t *)td_input(filter_runtime(), 0).data;
}
static inline int8_t *filter_input_sample(void)
{
    return filter_input_0();
}

/* Output 0: tensor<1x1x1x4xi8>. NULL until the model is initialised. */
static inline const int8_t *filter_output_0(void)
{
    return (const int8_t *)td_output(filter_runtime(), 0).data;
}
static inline const int8_t *filter_output_smoothed(void)
{
    return filter_output_0();
}

/* Output 1: tensor<1x1x1x4xi8>. NULL until the model is initialised. */
static inline const int8_t *filter_output_1(void)
{
    return (const int8_t *)td_output(filter_runtime(), 1).data;
}
static inline const int8_t *filter_output_peak_so_far(void)
{
    return filter_output_1();
}

/* Variable 0: tensor<1x3x1x4xi8>. NULL until the model is initialised. */
static inline const int8_t *filter_variable_0(void)
{
    return (const int8_t *)td_variable(filter_runtime(), FILTER_VARIABLE_0_UID).data;
}
static inline const int8_t *filter_variable_history(void)
{
    return filter_variable_0();
}

/* Variable 1: tensor<1x1x1x4xi8>. NULL until the model is initialised. */
static inline const int8_t *filter_variable_1(void)
{
    return (const int8_t *)td_variable(filter_runtime(), FILTER_VARIABLE_1_UID).data;
}
static inline const int8_t *filter_variable_peak(void)
{
    return filter_variable_1();
}
#endif

#ifdef __cplusplus
}
#endif

#endif
