/* A packed model's own functions, which are the same for every model. */
#include "td_program.h"

td_status td_model_init(const td_model *model, const td_memory *memory, const td_options *options)
{
    return td_load_with_kernels(model->runtime, model->kernels, model->program, model->program_bytes, memory,
                                options);
}

td_status td_model_reset(const td_model *model)
{
    if (!model->runtime->loaded) return TD_NOT_LOADED;
    td_reset_variables(model->runtime);
    return TD_OK;
}

/* A float of any width, as an integer in the same order. NaNs lie beyond the numbers. */
static int32_t rank_of(const uint8_t *bytes, uint32_t width)
{
    uint32_t bits = 0;
    for (uint32_t i = 0; i < width; i++) bits = bits >> 8 | (uint32_t)bytes[i] << 24;
    int32_t magnitude = (int32_t)(bits & INT32_MAX);
    return bits >> 31 ? -magnitude : magnitude;
}

static bool is_golden(const td_golden_output *golden, td_tensor output, uint32_t invocation)
{
    const uint8_t *actual = output.data, *least = golden->least + invocation * output.size;
    const uint8_t *most = golden->most + invocation * output.size;
    uint32_t width = golden->float_width;
    for (uint32_t at = 0; at < output.size; at += width ? width : 1) {
        if (!width) {
            if (actual[at] != least[at]) return false;
            continue;
        }
        int32_t value = rank_of(actual + at, width);
        int32_t low = rank_of(least + at, width), high = rank_of(most + at, width);
        if (low <= high ? value < low || value > high : value <= low && value >= high) return false;
    }
    return true;
}

static td_status replay(td_runtime *runtime, const td_goldens *goldens, uint32_t invocation)
{
    for (uint32_t i = 0; i < runtime->inputs.count; i++) {
        td_tensor input = td_input(runtime, i);
        td_memcpy(input.data, goldens->inputs[i] + invocation * input.size, input.size);
    }
    td_status status = td_invoke(runtime);
    for (uint32_t i = 0; status == TD_OK && i < runtime->outputs.count; i++) {
        if (!is_golden(&goldens->outputs[i], td_output(runtime, i), invocation)) status = TD_SELFTEST_FAILED;
    }
    return status;
}

/* Goldens alone miss a changed weight whose effect is clamped or rounded away. */
static uint32_t adler32_of(const uint8_t *bytes, uint32_t size)
{
    const uint32_t modulus = 65521;
    uint32_t low = 1, high = 0;
    while (size--) {
        if ((low += *bytes++) >= modulus) low -= modulus;
        if ((high += low) >= modulus) high -= modulus;
    }
    return high << 16 | low;
}

td_status td_model_selftest(const td_model *model, const td_goldens *goldens)
{
    td_status status = td_model_reset(model);
    if (adler32_of(model->program, model->program_bytes) != goldens->program_adler32) {
        return TD_SELFTEST_FAILED;
    }
    if (status == TD_OK && !goldens->invocations) return TD_NO_GOLDENS;
    for (uint32_t i = 0; status == TD_OK && i < goldens->invocations; i++) {
        status = replay(model->runtime, goldens, i);
    }
    td_reset_variables(model->runtime);
    return status;
}
