/* The device's end of the serial link. A board fills in a td_port, then:
 *
 *     td_link_init(&port);
 *     for (;;) td_link_poll();
 *
 * Leave every field that you don't set at zero. Later releases add fields only at the end.
 */
#ifndef TD_LINK_H
#define TD_LINK_H

#include "td_backend.h"
#include "td_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TD_PROTOCOL_VERSION 1
#define TD_MIN_FRAME_BYTES 64
#define TD_DEFAULT_FRAME_BYTES 2080 /* 2 KiB of data, with room for its header and checksum */

typedef enum { TD_TICKS_CYCLES = 0, TD_TICKS_INSTRUCTIONS = 1, TD_TICKS_NANOSECONDS = 2 } td_tick_unit;

/* Spare memory-mapped flash, for programs too big for RAM. Offsets count from `start`. */
typedef struct {
    const void *start; /* the start of a sector */
    uint32_t bytes;
    uint32_t write_bytes; /* the programming unit: a power of two, 20 or more below frame_bytes */
    /* Erases the sector that starts at `offset`. Returns that sector's size, or 0 if it failed. */
    uint32_t (*erase)(uint32_t offset);
    /* `offset` and `size` are multiples of `write_bytes`. No unit is written twice between erases. */
    bool (*write)(uint32_t offset, const uint8_t *data, uint32_t size);
} td_flash;

typedef struct {
    /* ---- Required ---- */

    /* Takes up to `capacity` bytes that have arrived, and returns how many. Never waits. */
    size_t (*read)(uint8_t *data, size_t capacity);
    /* Sends every byte, and may wait. A port that buffers them must flush by the next `read`. */
    void (*write)(const uint8_t *data, size_t size);
    /* A free-running counter that wraps at 32 bits. */
    uint32_t (*ticks)(void);
    uint32_t ticks_per_second;
    /* The link's own memory: for one frame, the program and the arena. */
    void *ram;
    uint32_t ram_bytes;

    /* ---- Optional ---- */

    const char *board;
    const char *core;
    td_tick_unit tick_unit;
    /* Bytes that can arrive unread without loss. At 0 the host sends one frame at a time. */
    uint32_t receive_buffer_bytes;
    /* The longest frame, at least TD_MIN_FRAME_BYTES. */
    uint32_t frame_bytes;
    /* An arena apart from `ram`, aligned to TD_ALIGNMENT. */
    void *arena;
    uint32_t arena_bytes;
    td_flash flash;
    /* A program in the image, aligned to TD_ALIGNMENT. The host finds it there and sends nothing. */
    const void *linked_program;
    uint32_t linked_program_bytes;
    /* The lowest address and the size of a stack that grows down, so that its use can be measured. */
    void *stack;
    uint32_t stack_bytes;
    /* Restarts the board. Called when a new host connects after a fault. */
    void (*reset)(void);
    /* "8k" makes the host refuse graphs beyond that TOSA level. */
    const char *level;
    uint32_t loop_limit;
    const td_custom_kernel *custom_kernels;
    uint32_t custom_kernel_count;
    /* In order of preference. NULL means td_program_backend alone. */
    const td_backend *const *backends;
    uint32_t backend_count;
    /* For flash that faults if it is read while erased, as an LPC55's does: whether all of these bytes have
     * been programmed. The link then reads no others. */
    bool (*flash_is_programmed)(uint32_t offset, uint32_t size);
} td_port;

/* `port` must outlive the link. Returns false if `ram` cannot hold a frame, or a size breaks its rule. */
bool td_link_init(const td_port *port);

/* The port's functions again, each with a context pointer: a driver's handle, or a C++ object. */
typedef struct {
    void *context;
    size_t (*read)(void *context, uint8_t *data, size_t capacity);
    void (*write)(void *context, const uint8_t *data, size_t size);
    uint32_t (*ticks)(void *context);
    void (*reset)(void *context);
    uint32_t (*flash_erase)(void *context, uint32_t offset);
    bool (*flash_write)(void *context, uint32_t offset, const uint8_t *data, uint32_t size);
    bool (*flash_is_programmed)(void *context, uint32_t offset, uint32_t size);
} td_callbacks;

/* As td_link_init, but each callback that is not NULL is called in place of the port's. Both are copied. */
bool td_link_init_with(const td_port *port, const td_callbacks *callbacks);

/* Serves requests until `read` gives nothing. */
void td_link_poll(void);

/* Starts DWT->CYCCNT, which a Cortex-M's reset leaves off. False if the core has none that counts. */
bool td_start_cycle_counter(void);

/* For a fault handler: reports the fault to the host until the board is reset, and never returns.
 * `read` and `write` must work there. `cause` is shown to the user: CFSR on Cortex-M, mcause on RISC-V. */
void td_link_fault(uintptr_t pc, uint32_t cause);

#ifdef __cplusplus
}
#endif

#endif
