/* What a kernel is, and what the runtime gives it. Not part of the public API. */
#ifndef TD_KERNEL_H
#define TD_KERNEL_H

#include "td_compiler.h"
#include "td_model.h"

typedef int16_t TD_MAY_ALIAS td_aliased_int16;
typedef int64_t TD_MAY_ALIAS td_aliased_int64;

/* TOSA's own codes. Built-in kernels are told that an int4 tensor is int8. */
enum {
    TD_BOOL = 1,
    TD_INT4 = 2,
    TD_INT8 = 3,
    TD_INT16 = 4,
    TD_INT32 = 5,
    TD_INT48 = 6,
    TD_FP32 = 7,
    TD_FP16 = 8,
    TD_BF16 = 9,
    TD_FP8E4M3 = 11,
    TD_FP8E5M2 = 12
};

/* Bytes per element, or 0 for an unknown code. */
uint32_t td_width(uint32_t type);

/* schema/program.fbs's Operand. */
typedef struct {
    uint32_t place; /* a multiple of 4: the offset in the arena, or 1 + the offset in the program's data */
    uint32_t size;
} td_operand;

/* Where state lives apart from scratch, `run` finds this added to the place of each operand in it. */
#define TD_IN_STATE 2u

/* The loader has checked that the parameters and operands are in bounds and aligned to 4 bytes, and that
 * outputs are in the arena. Operands may overlap, so nothing read from the arena can be trusted as an
 * index, and copies between operands use td_move or td_memmove. */
struct td_call {
    const void *params;
    const td_operand *inputs;
    const td_operand *outputs; /* scratch memory, if any, is the last */
    uint8_t *bases[3]; /* by a place's two low bits: the arena, the program's data, and state apart */
    td_runtime *runtime;
    uint32_t params_size;
    uint32_t input_count;
    uint32_t output_count;
};

/* Define one as `const td_kernel td_kernel_NAME`, where NAME is its name in the compiler's list. */
typedef struct td_kernel {
    /* True if `run` is safe with these parameters and operand sizes, whatever the arena holds. */
    bool (*verify)(const td_call *call);
    td_status (*run)(const td_call *call);
} td_kernel;

/* Written for each build by tosa_deploy.compiler.emit.kernel_table. */
extern const td_kernel_set td_build_kernels;

static inline const void *td_in(const td_call *call, uint32_t index)
{
    uint32_t place = call->inputs[index].place;
    return call->bases[place & 3] + place;
}

static inline void *td_out(const td_call *call, uint32_t index)
{
    uint32_t place = call->outputs[index].place;
    return call->bases[place & TD_IN_STATE] + place;
}

static inline uint32_t td_smaller(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline int32_t td_clamp(int32_t value, int32_t low, int32_t high)
{
    return value < low ? low : value > high ? high : value;
}

#define TD_POLL_INTERVAL 32768 /* units of work */
#define TD_RUN 4096            /* elements that an element-wise kernel makes between reports of its work */

bool td_poll(td_runtime *runtime);

/* Long kernels report their work (multiplies or elements, below 2^31) about once a row.
 * If this gives false they return TD_STOPPED. */
static inline bool td_spend(const td_call *call, uint32_t work)
{
    td_runtime *runtime = call->runtime;
    runtime->poll_credit -= (int32_t)(work & INT32_MAX);
    return runtime->poll_credit >= 0 || td_poll(runtime);
}

/* ---- For `verify` ---- */

/* a * b, or UINT32_MAX, which no operand can hold, if that overflows or is 0. */
uint32_t td_times(uint32_t a, uint32_t b);
uint32_t td_times4(uint32_t a, uint32_t b, uint32_t c, uint32_t d);

/* True if the call has these numbers of operands, and at least this many bytes of parameters. */
bool td_has(const td_call *call, uint32_t inputs, uint32_t outputs, uint32_t params_size);

/* True if the operand holds `count` elements of `width` bytes (1, 2, 4 or 8), aligned for them. */
bool td_holds(const td_operand *operand, uint32_t count, uint32_t width);

/* True if the operand is in the program, so that `verify` may read it and `run` may trust it. */
static inline bool td_is_constant(const td_operand *operand)
{
    return operand->place & 1;
}

#endif
