/* Written by tosa-deploy. */
#ifndef FILTER_PACKAGE_H
#define FILTER_PACKAGE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For td_load, in td_runtime.h. */
#define FILTER_PROGRAM_BYTES 761u
extern const uint8_t filter_program[761];
#define FILTER_ARENA_BYTES 52u
extern uint8_t filter_arena[52];
#if defined(TD_KERNEL_ABI) && (TD_PROGRAM_VERSION != 1 || TD_KERNEL_ABI != 1)
#error "This program is for another version of the runtime: pack the model again."
#endif

/* By position, as td_input takes them. real = SCALE * (stored - ZERO_POINT). */
#define FILTER_INPUT_COUNT 1u
#define FILTER_INPUT_0_NAME "sample"
#define FILTER_INPUT_0_TYPE "int8"
#define FILTER_INPUT_0_BYTES 4u
#define FILTER_INPUT_0_RANK 4u
#define FILTER_INPUT_0_SHAPE {1, 1, 1, 4}

/* By position, as td_output takes them. real = SCALE * (stored - ZERO_POINT). */
#define FILTER_OUTPUT_COUNT 2u
#define FILTER_OUTPUT_0_NAME "smoothed"
#define FILTER_OUTPUT_0_TYPE "int8"
#define FILTER_OUTPUT_0_BYTES 4u
#define FILTER_OUTPUT_0_RANK 4u
#define FILTER_OUTPUT_0_SHAPE {1, 1, 1, 4}
#define FILTER_OUTPUT_1_NAME "peak_so_far"
#define FILTER_OUTPUT_1_TYPE "int8"
#define FILTER_OUTPUT_1_BYTES 4u
#define FILTER_OUTPUT_1_RANK 4u
#define FILTER_OUTPUT_1_SHAPE {1, 1, 1, 4}

/* td_variable takes a UID. */
#define FILTER_VARIABLE_COUNT 2u
#define FILTER_VARIABLE_0_UID 7u
#define FILTER_VARIABLE_0_NAME "history"
#define FILTER_VARIABLE_0_TYPE "int8"
#define FILTER_VARIABLE_0_BYTES 12u
#define FILTER_VARIABLE_0_RANK 4u
#define FILTER_VARIABLE_0_SHAPE {1, 3, 1, 4}
#define FILTER_VARIABLE_1_UID 8u
#define FILTER_VARIABLE_1_NAME "peak"
#define FILTER_VARIABLE_1_TYPE "int8"
#define FILTER_VARIABLE_1_BYTES 4u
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

#ifdef __cplusplus
}
#endif

#endif
