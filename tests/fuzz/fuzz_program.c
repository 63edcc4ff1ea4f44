/* libFuzzer: whatever td_load accepts must run within its program and an arena of exactly its size. */
#define _POSIX_C_SOURCE 200112L
#include <stdlib.h>
#include <string.h>

#include "td_runtime.h"

#define LARGEST_ARENA (1u << 18)
#define POLLS 4

static bool poll(void *polls_left)
{
    return --*(int *)polls_left > 0;
}

static bool touch_operands(const td_call *call)
{
    uint32_t size, sum = 0;
    const uint8_t *attributes = td_custom_attributes(call, &size);
    while (size) sum += attributes[--size];
    td_custom_tensor tensor;
    for (uint32_t i = 0; (tensor = td_custom_input(call, i)).data; i++) {
        sum += ((const uint8_t *)tensor.data)[tensor.size - 1];
        if (tensor.rank) sum += tensor.shape[tensor.rank - 1];
    }
    for (uint32_t i = 0; (tensor = td_custom_output(call, i)).data; i++) {
        memset(tensor.data, sum & 1, tensor.size);
    }
    return true;
}

static void *allocate(size_t size)
{
    void *memory;
    if (posix_memalign(&memory, TD_ALIGNMENT, size)) abort();
    return memory;
}

/* Zeros pass every REQUIRE but division's, so they reach later steps; noise reaches extreme values. */
static void fill(td_tensor tensor, uint32_t *noise)
{
    for (uint32_t i = 0; i < tensor.size; i++) {
        *noise *= 0x915f77f5u;
        ((uint8_t *)tensor.data)[i] = (uint8_t)(*noise >> 24);
    }
}

static void exercise(td_runtime *runtime, uint32_t noise)
{
    for (uint32_t i = 0; td_input(runtime, i).data; i++) fill(td_input(runtime, i), &noise);
    td_invoke(runtime);
    for (uint32_t i = 0; td_output(runtime, i).data; i++) fill(td_output(runtime, i), &noise);
    for (uint32_t uid = 0; uid < 4; uid++) {
        fill(td_variable(runtime, uid), &noise);
        if (td_variable_is_initialised(runtime, uid)) td_reset_variable(runtime, uid);
        else td_mark_variable_initialised(runtime, uid);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const td_custom_kernel customs[] = {{"example", "count_above", touch_operands}};
    int polls_left;
    td_options options = {poll, &polls_left, 8, customs, 1};
    td_runtime runtime;
    void *program = memcpy(allocate(size), data, size);
    if (td_load(&runtime, program, size, NULL, 0, &options) == TD_ARENA_TOO_SMALL &&
        runtime.arena_bytes <= LARGEST_ARENA) {
        void *arena = memset(allocate(runtime.arena_bytes), 0, runtime.arena_bytes);
        td_load(&runtime, program, size, arena, runtime.arena_bytes, &options);
        /* Also after a refusal: every call must then be harmless. */
        for (uint32_t noisy = 0; noisy < 2; noisy++) {
            polls_left = POLLS;
            exercise(&runtime, noisy * (2 * (uint32_t)size + 1));
        }
        free(arena);

        td_load_apart(&runtime, program, size, NULL, &options);
        td_memory memory = {allocate(runtime.scratch_bytes), runtime.scratch_bytes,
                            allocate(runtime.state_bytes), runtime.state_bytes};
        memset(memory.scratch, 0, memory.scratch_bytes);
        memset(memory.state, 0, memory.state_bytes);
        if (memory.state_bytes && td_load_apart(&runtime, program, size, &memory, &options) == TD_OK) {
            polls_left = POLLS;
            exercise(&runtime, 0);
        }
        free(memory.scratch);
        free(memory.state);
    }
    free(program);
    return 0;
}
