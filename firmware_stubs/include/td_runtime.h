/* Runs a tosa-deploy program in place, from RAM or flash, with no heap and no host.
 *
 *     td_runtime model;
 *     td_load(&model, program, program_size, arena, arena_size, NULL);
 *     memcpy(td_input(&model, 0).data, samples, td_input(&model, 0).size);
 *     td_invoke(&model);
 *     use(td_output(&model, 0).data);
 *
 * Tensors are little-endian and row-major. A bool is one byte, int4 is held in int8, int48 in int64.
 */
#ifndef TD_RUNTIME_H
#define TD_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__SIZEOF_INT__) && __SIZEOF_INT__ < 4
#error "tosa-deploy needs an int of at least 32 bits"
#endif
typedef char td_needs_an_int_of_32_bits[sizeof(int) >= 4 ? 1 : -1]; /* where that macro is missing */

#ifdef __cplusplus
extern "C" {
#endif

#define TD_PROGRAM_VERSION 1 /* of the container, schema/program.fbs */
#define TD_KERNEL_ABI 1      /* of the kernels' ids, operands and parameters */
#define TD_ALIGNMENT 16      /* of the program and of the arena */
#define TD_NPU_ALIGNMENT 32  /* of the arena of a program that uses an NPU: a line of the data cache */
#define TD_KERNEL_IDS 256    /* every kernel id is below this */
#define TD_DEFAULT_LOOP_LIMIT 1000000u

/* The kernels that the C compiler's target can run. Generated code tests these. */
#define TD_HAS_PORTABLE 1
#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__)
#define TD_HAS_DSP 1
#else
#define TD_HAS_DSP 0
#endif
#if defined(__GNUC__) && defined(__ARM_FEATURE_MVE)
#define TD_HAS_HELIUM 1
#else
#define TD_HAS_HELIUM 0
#endif

/* Where it is defined, TD_BUILD_CORE is the td_core of the runtime that the application is linked with. */
#if defined(TD_BUILD_CORE) && TD_BUILD_CORE == 1 && !TD_HAS_DSP
#error "the dsp kernels need Thumb-2 and the DSP extension, as with -mcpu=cortex-m4; or use the portable ones"
#elif defined(TD_BUILD_CORE) && TD_BUILD_CORE == 2 && !TD_HAS_HELIUM
#error "the helium kernels need a core that has Helium, and -mfloat-abi=hard or softfp; or use the dsp ones"
#endif

/* The values are part of the serial protocol. */
typedef enum {
    TD_OK = 0,
    /* From td_load. */
    TD_BAD_PROGRAM = 1, /* not a program, or an offset, size or parameter is out of range */
    TD_WRONG_VERSION = 2,
    TD_WRONG_CORE = 3,
    TD_MISALIGNED = 4,
    TD_ARENA_TOO_SMALL = 5,
    TD_NO_KERNEL = 6,
    TD_NO_CUSTOM_KERNEL = 7,
    /* From an invocation: a REQUIRE of the specification failed. */
    TD_INDEX_OUT_OF_RANGE = 8,
    TD_SHIFT_OUT_OF_RANGE = 9,
    TD_DIVISION_BY_ZERO = 10,
    TD_UNINITIALISED_VARIABLE = 11,
    /* From an invocation, for other reasons. */
    TD_LOOP_LIMIT = 12,
    TD_STOPPED = 13, /* the poll hook asked for it */
    TD_CUSTOM_FAILED = 14,
    /* From a call that makes no sense. */
    TD_NOT_LOADED = 15,
    TD_NO_VARIABLE = 16
} td_status;

/* The rest are outside the enum, so that a switch that lists all of it stays whole.
 * To use them as cases, switch on `(int)status`. */
/* From td_load: no NPU is attached, or it is of another kind, or it has too little fast memory. */
#define TD_WRONG_NPU ((td_status)17)
/* From an invocation. */
#define TD_NPU_FAILED ((td_status)18)
/* From a model's self-test. */
#define TD_SELFTEST_FAILED ((td_status)30)
#define TD_NO_GOLDENS ((td_status)31)

/* Such as "TD_OK". Never NULL. */
const char *td_status_name(td_status status);

/* The instruction set that weights are laid out for. Any build runs a portable program. */
typedef enum { TD_CORE_PORTABLE = 0, TD_CORE_DSP = 1, TD_CORE_HELIUM = 2 } td_core;

/* A stretch of the arena. `data` is NULL if there is no such tensor. */
typedef struct {
    void *data;
    uint32_t size; /* in bytes */
} td_tensor;

/* ---- CUSTOM operators ---- */

typedef struct td_call td_call;

typedef struct {
    const char *domain_name;
    const char *operator_name;
    /* Returns false if it failed. Outputs never overlap inputs. */
    bool (*run)(const td_call *call);
} td_custom_kernel;

typedef struct {
    void *data;       /* never write to an input: it may be in flash */
    uint32_t size;    /* in bytes */
    uint32_t element; /* the DType of schema/tosa.fbs: 3 is int8, 5 is int32, 7 is fp32 */
    uint32_t rank;
    const uint32_t *shape;
} td_custom_tensor;

/* Past the last input or output, `data` is NULL. */
td_custom_tensor td_custom_input(const td_call *call, uint32_t index);
td_custom_tensor td_custom_output(const td_call *call, uint32_t index);
/* The operator's implementation_attrs. */
const uint8_t *td_custom_attributes(const td_call *call, uint32_t *size);
/* The poll_context of the td_options. Behind the link, that is td_link_context(). */
void *td_custom_context(const td_call *call);

/* ---- An NPU ---- */

enum { TD_ETHOS_U55 = 0, TD_ETHOS_U65 = 1, TD_ETHOS_U85 = 2 };

typedef struct {
    const void *payload; /* the command stream, as the driver takes it */
    const void *weights;
    void *workspace; /* holds the inputs before, and the outputs after */
    uint32_t payload_bytes, weights_bytes, workspace_bytes;
    uint32_t fast_bytes;
} td_npu_job;

typedef struct {
    uint32_t product;
    uint32_t macs;       /* in each cycle */
    uint32_t fast_bytes; /* of the memory that is the NPU's own */
    /* Makes constants visible to the NPU. td_load calls it. */
    void (*publish)(const void *data, size_t size);
    /* Returns when the job is done, with false if it failed. */
    bool (*run)(const td_npu_job *job);
} td_npu;

/* Gives every program this NPU, which must outlive them. Call it before td_load. */
void td_attach_npu(const td_npu *npu);
const td_npu *td_attached_npu(void);

/* From td_ethos_u.c: attaches the NPU of Arm's core driver. Call it after ethosu_init. */
bool td_attach_ethos_u(void);
/* That file has these for a Cortex-M. Define them yourself for another core, or for an outer cache. */
void td_clean_data_cache(const void *data, size_t size);
void td_invalidate_data_cache(void *data, size_t size);

/* ---- Loading ---- */

/* All zero gives the defaults. */
typedef struct {
    /* Called after about every 32,000 elements or multiplies, or after one row of a kernel if that is
     * longer: to feed a watchdog, or keep a link alive. Returning false stops the invocation. */
    bool (*poll)(void *context);
    void *poll_context;  /* for `poll`, and for td_custom_context */
    uint32_t loop_limit; /* WHILE_LOOP iterations in one invocation, all loops together */
    const td_custom_kernel *custom_kernels;
    uint32_t custom_kernel_count;
} td_options;

typedef struct {
    const void *items;
    uint32_t count;
} td_vector;

typedef struct td_kernel_set td_kernel_set;

typedef struct {
    /* For the caller to read. */
    uint32_t arena_bytes; /* what the program needs; also set when td_load gives TD_ARENA_TOO_SMALL */
    uint32_t step_count;  /* steps of the entry function; a whole loop or branch is one step */
    uint32_t step;        /* the next step to run, or the one that failed to load or run */
    uint32_t state_bytes, scratch_bytes; /* what td_load_apart needs, also after TD_ARENA_TOO_SMALL */
    /* Private. */
    bool loaded;
    td_options options;
    uint8_t *arena, *state;
    const td_kernel_set *kernels;
    td_status (*run_apart)(td_status (*run)(const td_call *call), td_call *call);
    td_vector inputs, outputs, variables, calls, operands, data;
    uint32_t next_call;
    uint32_t loops_left;
    int32_t poll_credit;
    td_status refusal; /* why a kernel's `verify` failed, if it says */
} td_runtime;

/* Verifies every offset, size and parameter, then resets the variables. Nothing is copied: the program,
 * the arena and the custom kernels must outlive `runtime`. `options` may be NULL. */
td_status td_load(td_runtime *runtime, const void *program, size_t program_size, void *arena,
                  size_t arena_size, const td_options *options);

/* An arena in two parts, each aligned to TD_ALIGNMENT. Scratch holds nothing between one invocation's
 * outputs being read and the next one's inputs being written, so models that take turns can share it. */
typedef struct {
    void *scratch;
    size_t scratch_bytes;
    void *state; /* the model's own; may be NULL if it has no variables */
    size_t state_bytes;
} td_memory;

/* As td_load, for any program. It writes nothing to the scratch. */
td_status td_load_apart(td_runtime *runtime, const void *program, size_t program_size,
                        const td_memory *memory, const td_options *options);

td_core td_build_core(void);
bool td_has_kernel(uint32_t id);

/* ---- Running ---- */

/* Inputs and outputs share the arena with everything else. Write every input before each invocation,
 * and read the outputs before writing the next inputs. */
td_tensor td_input(const td_runtime *runtime, uint32_t index);
td_tensor td_output(const td_runtime *runtime, uint32_t index);

td_status td_invoke(td_runtime *runtime);

/* An invocation in pieces, to time each step or look at what it wrote:
 * td_begin, then td_step while `step < step_count`. After a failure, begin again with fresh inputs. */
void td_begin(td_runtime *runtime);
td_status td_step(td_runtime *runtime);

/* ---- Variables ---- */

td_tensor td_variable(const td_runtime *runtime, uint32_t uid);
/* False while a variable with no initial value has not been written. */
bool td_variable_is_initialised(const td_runtime *runtime, uint32_t uid);
/* Call this after writing to td_variable's data. */
td_status td_mark_variable_initialised(td_runtime *runtime, uint32_t uid);
td_status td_reset_variable(td_runtime *runtime, uint32_t uid);
void td_reset_variables(td_runtime *runtime);

#ifdef __cplusplus
}
#endif

#endif
