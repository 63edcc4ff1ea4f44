/* A QEMU plugin that counts, for each block of instructions that a program's steps run, what its cycles
 * depend on. tracer.py shares one `trace` with it through a file, and reads it while the firmware waits for a
 * command.
 *
 * Distributions package no header for plugins. These are the calls that have not changed since QEMU 4.2. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct block_handle;
struct instruction_handle;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*call)(uint64_t, struct block_handle *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block_handle *, void (*call)(unsigned, void *),
                                          int registers, void *context);
void qemu_plugin_register_vcpu_mem_cb(struct instruction_handle *,
                                      void (*call)(unsigned, uint32_t, uint64_t, void *), int registers,
                                      int directions, void *context);
size_t qemu_plugin_tb_n_insns(const struct block_handle *);
struct instruction_handle *qemu_plugin_tb_get_insn(const struct block_handle *, size_t index);
uint64_t qemu_plugin_insn_vaddr(const struct instruction_handle *);
void *qemu_plugin_insn_haddr(const struct instruction_handle *);
unsigned qemu_plugin_mem_size_shift(uint32_t access);
enum { NO_REGISTERS = 0, READS_AND_WRITES = 3 };

int qemu_plugin_version = PLUGIN_VERSION;

enum { MAX_BLOCKS = 1 << 15, MAX_LINES = 256, LINE_SHIFT = 3 };

typedef struct {
    uint64_t start, end;
} span;

typedef struct {
    span code;
    uint64_t runs, jumps_in, jumps_out;
    uint64_t extra_transfers; /* of unaligned loads and stores */
    uint64_t misses;          /* of flash's caches */
    uint64_t prefetch_misses; /* those of the line after the last one fetched, which `misses` leaves out */
} block;

typedef struct {
    uint64_t sets, ways;
} cache_shape;

static struct {
    uint64_t step_entry;
    span step_caller;
    span keep_alive; /* from its entry to the end of its return instruction */
    span image, program; /* both count as flash */
    cache_shape code_cache, data_cache;
    uint64_t starts;      /* the caches are emptied when this changes, so that estimates repeat */
    uint64_t block_count; /* over MAX_BLOCKS if some were lost */
    block blocks[MAX_BLOCKS];
} *trace;

static bool in_step, in_keep_alive;
static block *running; /* NULL while nothing is counted */
static uint32_t code_lines[MAX_LINES], data_lines[MAX_LINES], last_fetched;

static bool within(span range, uint64_t address)
{
    return address - range.start < range.end - range.start;
}

/* Each set is kept in order of use, the latest first. */
static bool is_miss(uint32_t *lines, cache_shape shape, uint32_t line)
{
    uint32_t *set = lines + (line & (shape.sets - 1)) * shape.ways, carried = ~line;
    for (uint64_t way = 0; way < shape.ways; way++) {
        uint32_t displaced = set[way];
        set[way] = carried;
        if (displaced == ~line) return false;
        carried = displaced;
    }
    return true;
}

static void fetch(block *fetched)
{
    uint32_t last = (uint32_t)(fetched->code.end - 1) >> LINE_SHIFT;
    for (uint32_t line = (uint32_t)fetched->code.start >> LINE_SHIFT; line <= last; last_fetched = line++) {
        if (line == last_fetched || !is_miss(code_lines, trace->code_cache, line)) continue;
        if (line == last_fetched + 1) fetched->prefetch_misses++;
        else fetched->misses++;
    }
}

static void begin_step(void)
{
    static uint64_t starts;
    if (starts != trace->starts) {
        memset(code_lines, 0, sizeof code_lines);
        memset(data_lines, 0, sizeof data_lines);
    }
    starts = trace->starts;
    in_step = true;
}

static void enter(unsigned cpu, void *context)
{
    (void)cpu;
    block *next = context, *previous = running;
    if (previous && previous->code.end != next->code.start) previous->jumps_out++;
    if (next->code.start == trace->step_entry) begin_step();
    if (within(trace->step_caller, next->code.start)) in_step = false;
    if (next->code.start == trace->keep_alive.start) in_keep_alive = true;
    running = in_step && !in_keep_alive ? next : NULL;
    if (next->code.end == trace->keep_alive.end) in_keep_alive = false;
    if (!running) return;
    next->runs++;
    next->jumps_in += !previous || previous->code.end != next->code.start;
    fetch(next);
}

static void transfer(unsigned cpu, uint32_t access, uint64_t address, void *context)
{
    (void)cpu, (void)context;
    if (!running) return;
    uint32_t bytes = 1u << qemu_plugin_mem_size_shift(access);
    /* The bus splits a word at an odd address in three, and any other unaligned access in two. */
    if (address & (bytes - 1) & 3) running->extra_transfers += bytes > 2 && address & 1 ? 2 : 1;
    if (!within(trace->program, address) && !within(trace->image, address)) return;
    for (uint64_t line = address >> LINE_SHIFT; line <= (address + bytes - 1) >> LINE_SHIFT; line++)
        running->misses += is_miss(data_lines, trace->data_cache, (uint32_t)line);
}

static block *block_for(span code)
{
    for (uint64_t i = 0; i < trace->block_count && i < MAX_BLOCKS; i++)
        if (!memcmp(&trace->blocks[i].code, &code, sizeof code)) return &trace->blocks[i];
    if (trace->block_count++ >= MAX_BLOCKS) return NULL;
    trace->blocks[trace->block_count - 1].code = code;
    return &trace->blocks[trace->block_count - 1];
}

/* QEMU's own figure is 2 too large where it has peeked at a next instruction that crosses a page. */
static size_t size_of(const struct instruction_handle *instruction)
{
    const uint8_t *bytes = qemu_plugin_insn_haddr(instruction);
    return bytes && bytes[1] >= 0xE8 ? 4 : 2;
}

static void translate(uint64_t plugin, struct block_handle *handle)
{
    (void)plugin;
    span code = {0, 0};
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(handle); i++) {
        struct instruction_handle *instruction = qemu_plugin_tb_get_insn(handle, i);
        if (!i) code.start = qemu_plugin_insn_vaddr(instruction);
        code.end = qemu_plugin_insn_vaddr(instruction) + size_of(instruction);
        qemu_plugin_register_vcpu_mem_cb(instruction, transfer, NO_REGISTERS, READS_AND_WRITES, NULL);
    }
    block *counts = block_for(code);
    if (counts) qemu_plugin_register_vcpu_tb_exec_cb(handle, enter, NO_REGISTERS, counts);
}

/* The one argument is fd=N. */
int qemu_plugin_install(uint64_t plugin, const void *machine, int count, char **arguments)
{
    (void)machine;
    if (count != 1 || strncmp(arguments[0], "fd=", 3)) return 1;
    trace = mmap(NULL, sizeof *trace, PROT_READ | PROT_WRITE, MAP_SHARED, atoi(arguments[0] + 3), 0);
    if (trace == MAP_FAILED) return 1;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, translate);
    return 0;
}
