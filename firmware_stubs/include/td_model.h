/* What the C that `tosa-deploy pack --emit c` writes is built on. */
#ifndef TD_MODEL_H
#define TD_MODEL_H

#include "td_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- For generated code alone ---- */

struct td_kernel;

/* A model has a set of its own, so that the linker can drop the kernels that no model names. */
struct td_kernel_set {
    const struct td_kernel *const *kernels; /* the first is NULL */
    const uint8_t *slots;                   /* for each id, an index into `kernels` */
    uint16_t id_count;
    uint16_t core; /* a td_core */
};

td_status td_load_with_kernels(td_runtime *runtime, const td_kernel_set *kernels, const void *program,
                               size_t program_size, const td_memory *memory, const td_options *options);

#ifdef __cplusplus
}
#endif

#endif
