/* Written by tosa-deploy. */
#include "filter.h"

#if defined(__GNUC__) || defined(__clang__)
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#else
#define ALIGNED(bytes) _Alignas(bytes)
#endif

ALIGNED(16) const uint8_t filter_program[713] = {
    32,0,0,0,84,68,80,71,24,0,40,0,36,0,32,0,0,0,28,0,24,0,20,0,
    16,0,12,0,8,0,4,0,24,0,0,0,168,1,0,0,32,0,0,0,192,0,0,0,
    64,1,0,0,120,1,0,0,136,1,0,0,56,0,0,0,1,0,0,0,1,0,0,0,
    20,0,0,0,0,0,0,0,16,0,0,0,0,0,0,0,16,0,0,0,20,0,0,0,
    4,0,0,0,0,0,0,0,16,0,0,0,0,0,0,0,16,0,0,0,121,0,0,0,
    32,0,0,0,153,0,0,0,16,0,0,0,52,0,0,0,4,0,0,0,20,0,0,0,
    4,0,0,0,16,0,0,0,4,0,0,0,20,0,0,0,16,0,0,0,52,0,0,0,
    4,0,0,0,36,0,0,0,16,0,0,0,20,0,0,0,16,0,0,0,36,0,0,0,
    16,0,0,0,20,0,0,0,16,0,0,0,20,0,0,0,16,0,0,0,20,0,0,0,
    4,0,0,0,20,0,0,0,4,0,0,0,16,0,0,0,4,0,0,0,8,0,0,0,
    4,1,1,1,0,0,0,0,1,0,0,0,16,0,0,0,4,0,1,1,2,0,0,0,
    17,0,0,0,16,0,0,0,134,1,3,2,4,0,0,0,33,0,0,0,88,0,0,0,
    49,1,1,1,9,0,0,0,169,0,0,0,20,0,0,0,49,1,1,1,11,0,0,0,
    169,0,0,0,20,0,0,0,31,1,2,1,13,0,0,0,189,0,0,0,20,0,0,0,
    49,1,1,1,16,0,0,0,209,0,0,0,20,0,0,0,4,1,1,1,18,0,0,0,
    229,0,0,0,16,0,0,0,2,0,0,0,7,0,0,0,4,0,0,0,12,0,0,0,
    245,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,8,0,0,0,16,0,0,0,
    4,0,0,0,249,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,2,0,0,0,
    52,0,0,0,4,0,0,0,20,0,0,0,4,0,0,0,1,0,0,0,20,0,0,0,
    4,0,0,0,249,0,0,0,4,0,0,0,0,0,0,0,12,0,0,0,0,0,0,0,
    0,0,0,0,12,0,0,0,4,0,0,0,0,0,0,0,1,0,0,0,1,0,0,0,
    1,0,0,0,1,0,0,0,1,0,0,0,0,0,0,0,4,0,0,0,1,0,0,0,
    4,0,0,0,1,0,0,0,1,0,0,0,0,0,0,0,1,0,0,0,4,0,0,0,
    1,0,0,0,0,0,0,64,1,0,0,0,0,0,0,0,0,0,128,255,127,0,0,0,
    4,0,0,0,0,0,0,2,1,0,3,0,3,0,1,0,1,0,3,0,3,0,1,0,
    1,0,3,0,3,0,1,0,1,0,3,0,3,0,1,0,0,0,0,0,0,0,0,0,
    0,0,0,0,0,0,0,0,3,0,0,5,1,0,0,0,1,0,0,0,4,0,0,0,
    0,0,0,0,5,5,0,5,1,1,0,0,1,0,0,0,4,0,0,0,0,0,0,0,
    5,0,0,3,1,0,0,0,1,0,0,0,4,0,0,0,0,0,0,0,0,0,0,0,
    0,0,0,0,4,0,0,0,0,0,0,0,0,0,0,0,128
};

ALIGNED(32) uint8_t filter_arena[56];

ALIGNED(16) const uint8_t filter_golden_input_0[16] = {
    255,255,2,197,0,0,1,127,150,92,255,10,193,29,67,226
};

ALIGNED(16) const uint8_t filter_golden_output_0[16] = {
    0,0,0,249,0,0,1,250,242,11,1,27,208,38,9,40
};

ALIGNED(16) const uint8_t filter_golden_output_1[16] = {
    0,0,0,249,0,0,1,250,0,11,1,27,0,38,9,40
};

#if defined(TD_MODEL_H) && !defined(TD_WITHOUT_MODEL_API)

extern const struct td_kernel td_kernel_copy;
extern const struct td_kernel td_kernel_maximum_int;
extern const struct td_kernel td_kernel_cast_int;
extern const struct td_kernel td_kernel_scalar_depthwise;
static const struct td_kernel *const filter_kernels_list[] = {
    NULL,
    &td_kernel_copy,
    &td_kernel_maximum_int,
    &td_kernel_cast_int,
    &td_kernel_scalar_depthwise,
};
static const uint8_t filter_kernels_slots[] = {
    0,0,0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,2,
    0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,3,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
    0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
    0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,
    0,0,0,0,0,0,4,
};
static const td_kernel_set filter_kernels = {
    filter_kernels_list, filter_kernels_slots, sizeof filter_kernels_slots, TD_CORE_PORTABLE};

static td_runtime filter_loaded;
static const td_model filter_model = {&filter_loaded, &filter_kernels, filter_program, FILTER_PROGRAM_BYTES};

td_status filter_init(void)
{
    td_memory memory = {filter_arena + 0u, FILTER_SCRATCH_BYTES, filter_arena, FILTER_STATE_BYTES};
    return td_model_init(&filter_model, &memory, NULL);
}

td_status filter_init_with(const td_memory *memory, const td_options *options)
{
    return td_model_init(&filter_model, memory, options);
}

td_status filter_run(void)
{
    return td_invoke(&filter_loaded);
}

td_status filter_reset(void)
{
    return td_model_reset(&filter_model);
}

td_runtime *filter_runtime(void)
{
    return &filter_loaded;
}

td_status filter_selftest(void)
{
    static const uint8_t *const inputs[] = {filter_golden_input_0};
    static const td_golden_output outputs[] = {{filter_golden_output_0, filter_golden_output_0, 0}, {filter_golden_output_1, filter_golden_output_1, 0}};
    static const td_goldens goldens = {FILTER_GOLDEN_COUNT, inputs, outputs, 0xced81642u};
    td_status status = filter_loaded.loaded ? TD_OK : filter_init();
    return status == TD_OK ? td_model_selftest(&filter_model, &goldens) : status;
}

#endif
