/* Runs the DSP or Helium kernels on mutated parameters, on an emulated Armv8-M core, where no sanitizer can.
 *
 * Each operand shrinks to the least size that `verify` accepts, and gets an MPU region to itself with
 * nothing around it. A stray load or store is then a hard fault. `main` returns the number of runs. */
#include "td_board.h"
#include "td_program.h"

#define MAX_WORDS 48
#define MAX_OPERANDS 5
#define MAX_BYTES 8192
#define MAX_TABLE_WORDS 64
#define TABLE 2 /* the input that a seed's table is */
#define SLOTS td_ram_start
#define SLOT_BYTES (4 * MAX_BYTES)
#define GRANULE 32

#define MPU_CTRL TD_REGISTER(0xE000ED94)
#define MPU_RNR TD_REGISTER(0xE000ED98)
#define MPU_RBAR TD_REGISTER(0xE000ED9C)
#define MPU_RLAR TD_REGISTER(0xE000EDA0)

extern uint8_t td_ram_start[];

typedef struct {
    uint32_t kernel, inputs, outputs, words;
    uint32_t params[MAX_WORDS];
    uint32_t table_words, table[MAX_TABLE_WORDS]; /* a constant that `verify` reads */
} seed;

#include "fenced_seeds.h" /* TRIALS, SHORTFALL and `seeds`, written by the test */

static uint32_t below(uint32_t limit)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) % limit;
}

static uint32_t mutated(uint32_t word)
{
    switch (below(6)) {
    case 0: return word + 1;
    case 1: return word - 1;
    case 2: return below(5);
    case 3: return below(70);
    case 4: return (1u << below(32)) + below(3) - 1;
    default: return 0u - (1u << below(32)) + below(3);
    }
}

static void allow(uint32_t region, uintptr_t start, uintptr_t end)
{
    MPU_RNR = region;
    MPU_RBAR = start & ~(GRANULE - 1);
    MPU_RLAR = end ? ((end - 1) & ~(GRANULE - 1)) | 1 : 0;
}

static void shrink(const td_kernel *kernel, const td_call *call, td_operand *operand)
{
    for (uint32_t step = MAX_BYTES / 2; step; step /= 2) {
        if (operand->size <= step) continue;
        operand->size -= step;
        if (!kernel->verify(call)) operand->size += step;
    }
}

/* Against the start of its region, or against the end. */
static void fence(td_operand *operand, uint32_t index)
{
    const uint32_t size = operand->size > SHORTFALL ? operand->size - SHORTFALL : operand->size;
    operand->place = (index + 1) * SLOT_BYTES - (below(2) ? (size + 3) & ~3u : 0);
    allow(1 + index, (uintptr_t)SLOTS + operand->place, (uintptr_t)SLOTS + operand->place + size);
}

static void place_table(const seed *mutant, td_operand *operand)
{
    td_memcpy(SLOTS + operand->place, mutant->table, sizeof mutant->table);
    operand->place |= 1;
}

/* The output starts a little before the first input, and one region holds both. */
static void overlap(td_operand *input, td_operand *output, uint32_t output_index)
{
    output->place = input->place - 4 * below(output->size / 4 + 1);
    allow(1 + output_index, 0, 0);
    uint32_t input_end = input->place + input->size, output_end = output->place + output->size;
    allow(1, (uintptr_t)SLOTS + output->place,
          (uintptr_t)SLOTS + (input_end > output_end ? input_end : output_end));
}

static bool stop(void *context)
{
    (void)context;
    return false;
}

static bool try_once(seed mutant)
{
    static td_runtime runtime;
    const td_kernel *kernel = td_find_kernel(&td_build_kernels, mutant.kernel);
    const uint32_t count = mutant.inputs + mutant.outputs;
    td_operand operands[MAX_OPERANDS];
    for (uint32_t changes = mutant.words ? 1 + below(3) : 0; changes; changes--) {
        uint32_t *word = &mutant.params[below(mutant.words)];
        *word = mutated(*word);
    }
    for (uint32_t i = 0; i < count; i++) operands[i] = (td_operand){i * SLOT_BYTES, MAX_BYTES};
    if (mutant.table_words) {
        uint32_t *word = &mutant.table[below(mutant.table_words)];
        if (below(2)) *word = mutated(*word);
        place_table(&mutant, &operands[TABLE]);
    }
    const td_call call = {.params = mutant.params,
                          .params_size = 4 * mutant.words,
                          .inputs = operands,
                          .input_count = mutant.inputs,
                          .outputs = operands + mutant.inputs,
                          .output_count = mutant.outputs,
                          .bases = {SLOTS, SLOTS - 1},
                          .runtime = &runtime};
    if (!kernel->verify(&call)) return false;
    if (!mutant.words) operands[0].size = 1 + below(70); /* a table's input gives the count */
    for (uint32_t i = !mutant.words; i < count; i++) shrink(kernel, &call, &operands[i]);
    if (mutant.outputs > 1 && below(2))
        operands[count - 1].size += below(2000); /* some use all their scratch */
    for (uint32_t i = 0; i < count; i++) fence(&operands[i], i);
    if (mutant.table_words) place_table(&mutant, &operands[TABLE]);
    if (!SHORTFALL && !below(4)) overlap(&operands[0], &operands[mutant.inputs], mutant.inputs);
    if (!kernel->verify(&call)) return false;
    runtime.options.poll = stop;
    runtime.poll_credit = 100000;
    MPU_CTRL = 1;
    kernel->run(&call);
    MPU_CTRL = 0;
    return true;
}

int main(void)
{
    int runs = 0;
    for (uint32_t i = 0; i < (MAX_OPERANDS + 1) * SLOT_BYTES; i++) SLOTS[i] = (uint8_t)below(256);
    allow(0, 0, (uintptr_t)SLOTS);
    for (uint32_t i = 0; i < sizeof seeds / sizeof *seeds; i++) {
        for (uint32_t trial = 0; trial < TRIALS; trial++) runs += try_once(seeds[i]);
    }
    return runs;
}
