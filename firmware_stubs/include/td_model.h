/* What the C that `tosa-deploy pack --emit c` writes is built on. */
#ifndef TD_MODEL_H
#define TD_MODEL_H

#include "td_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* real = scale * (stored - zero_point). Halves round away from zero, as in TFLite, and NaN counts as 0. */
int32_t td_quantize(float real, float scale, int32_t zero_point, int32_t least, int32_t most);
float td_dequantize(int32_t stored, float scale, int32_t zero_point);

/* For an arena, or a part of one. It is more than TD_ALIGNMENT, so that it suits a data cache and an NPU. */
#if defined(__GNUC__)
#define TD_ALIGNED __attribute__((aligned(32)))
#elif defined(__cplusplus)
#define TD_ALIGNED alignas(32)
#else
#define TD_ALIGNED _Alignas(32)
#endif

/* The scratch of every model that was packed with --shared-arena. One file of the application defines it:
 *
 *     TD_SHARED_ARENA(TD_MAX(KWS_SCRATCH_BYTES, WAKE_SCRATCH_BYTES));
 */
extern const td_tensor td_shared_arena;
#define TD_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TD_SHARED_ARENA(bytes)                                                                               \
    TD_ALIGNED static uint8_t td_shared_arena_bytes[bytes];                                                  \
    const td_tensor td_shared_arena = {td_shared_arena_bytes, sizeof td_shared_arena_bytes}

/* ---- For generated code alone ---- */

struct td_kernel;

/* A model has a set of its own, so that the linker can drop the kernels that no model names. */
struct td_kernel_set {
    const struct td_kernel *const *kernels; /* the first is NULL */
    const uint8_t *slots;                   /* for each id, an index into `kernels` */
    uint16_t id_count;
    uint16_t core; /* a td_core */
};

typedef struct {
    td_runtime *runtime;
    const td_kernel_set *kernels;
    const uint8_t *program;
    uint32_t program_bytes;
} td_model;

/* Each array has every invocation in turn. A float must lie from `least` to `most`, or outside the two if
 * they are the wrong way round. Anything else must equal `least`. */
typedef struct {
    const uint8_t *least, *most;
    uint32_t float_width; /* in bytes, or 0 */
} td_golden_output;

typedef struct {
    uint32_t invocations;
    const uint8_t *const *inputs;
    const td_golden_output *outputs;
    uint32_t program_adler32;
} td_goldens;

td_status td_model_init(const td_model *model, const td_memory *memory, const td_options *options);
td_status td_model_reset(const td_model *model);
td_status td_model_selftest(const td_model *model, const td_goldens *goldens);

#ifdef __cplusplus
}
#endif

#endif
