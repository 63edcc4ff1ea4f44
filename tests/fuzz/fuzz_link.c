/* libFuzzer's way into the frame decoder, the commands and the example back end.
 *
 * An input is a list of records: a kind, a 16-bit size, and that many bytes. A fuzzer cannot guess a
 * checksum, so besides raw bytes there are kinds that this file frames for it. */
#include <stdlib.h>
#include <string.h>

#include "td_commands.h"
#include "td_session.h"

enum { RAW, BODY, REQUEST, LOAD_HELD, KINDS };

#define RAM_BYTES 4096
#define FLASH_BYTES 1024
#define SECTOR_BYTES 256
#define LINE_BYTES (1 << 18)

extern const td_backend counter_backend, example_backend;
const td_backend td_program_backend; /* the program loader has a fuzzer of its own */

static uint8_t line[LINE_BYTES], *flash;
static size_t line_size, line_used;
static td_decoder replies;
static uint32_t time_now, reply_size;

static size_t read_line(uint8_t *data, size_t capacity)
{
    if (capacity > line_size - line_used) capacity = line_size - line_used;
    memcpy(data, line + line_used, capacity);
    line_used += capacity;
    return capacity;
}

static void put_on_line(const uint8_t *data, size_t size)
{
    if (size > LINE_BYTES - line_size) return;
    memcpy(line + line_size, data, size);
    line_size += size;
}

/* All that the device sends must be intact replies that fit its own frames. */
static void check_reply(const uint8_t *data, size_t size)
{
    for (; size--; data++) {
        uint32_t body_size = td_frame_decode(&replies, *data);
        bool is_reply = body_size >= TD_REPLY_HEADER && replies.body[0] & TD_REPLY_FLAG;
        if (*data == TD_DELIMITER && reply_size && !is_reply) abort();
        reply_size = *data == TD_DELIMITER ? 0 : reply_size + 1;
    }
}

static uint32_t ticks(void)
{
    return time_now++;
}

static uint32_t erase(uint32_t offset)
{
    memset(flash + offset, 0xFF, SECTOR_BYTES);
    return SECTOR_BYTES;
}

static bool program(uint32_t offset, const uint8_t *data, uint32_t size)
{
    if (offset % 8 || size % 8) abort();
    while (size--) flash[offset++] &= *data++;
    return true;
}

static void send_request(uint8_t command, const uint8_t *arguments, uint32_t size, uint16_t sequence)
{
    static uint8_t body[TD_REQUEST_HEADER + 0xFFFF + TD_CRC_BYTES];
    const uint8_t header[] = {command, 1, 0, 0, 0, (uint8_t)sequence, (uint8_t)(sequence >> 8)};
    memcpy(body, header, sizeof header);
    memcpy(body + sizeof header, arguments, size);
    td_frame_send(put_on_line, body, sizeof header + size);
}

/* Puts a payload in RAM, and asks a back end to load it. */
static void load_held(uint8_t backend, const uint8_t *payload, uint32_t size, uint16_t sequence)
{
    uint8_t arguments[13] = {backend};
    if (size > td_device.ram_bytes) return;
    td_link_poll();
    td_forget_model();
    memcpy(td_device.ram, payload, size);
    td_put32(arguments + 1, size);
    td_put32(arguments + 5, td_crc32(0, payload, size));
    td_put32(arguments + 9, td_adler32(1, payload, size));
    send_request(TD_LOAD, arguments, sizeof arguments, sequence);
}

static void play(const uint8_t *data, size_t size)
{
    static uint8_t body[0xFFFF + TD_CRC_BYTES];
    for (uint16_t sequence = 1; size > 3; sequence++) {
        uint8_t kind = data[0];
        uint32_t length = data[1] | data[2] << 8;
        data += 3, size -= 3;
        if (length > size) length = (uint32_t)size;
        if (!length) continue;
        if (kind % KINDS == RAW) put_on_line(data, length);
        if (kind % KINDS == BODY) td_frame_send(put_on_line, memcpy(body, data, length), length);
        if (kind % KINDS == REQUEST) send_request(data[0], data + 1, length - 1, sequence);
        if (kind % KINDS == LOAD_HELD) load_held(data[0], data + 1, length - 1, sequence);
        /* Otherwise the next record arrives while the device is busy. */
        if (kind < 128) td_link_poll();
        data += length, size -= length;
    }
    td_link_poll();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const td_backend *const backends[] = {&counter_backend, &example_backend};
    if (!size) return 0;
    /* Each is a heap block of its own, so that ASan sees the first byte past it. */
    td_port port = {.read = read_line, .write = check_reply, .ticks = ticks, .ticks_per_second = 40,
                    .frame_bytes = data[0] & 1 ? TD_MIN_FRAME_BYTES : 1024, .ram = calloc(RAM_BYTES, 1),
                    .ram_bytes = RAM_BYTES, .arena = data[0] & 2 ? calloc(256, 1) : NULL, .arena_bytes = 256,
                    .board = "fuzz", .backends = backends, .backend_count = 2};
    flash = calloc(FLASH_BYTES, 1);
    if (data[0] & 4) port.flash = (td_flash){flash, FLASH_BYTES, 8, erase, program};
    replies = (td_decoder){.body = malloc(port.frame_bytes), .capacity = port.frame_bytes};
    line_size = line_used = time_now = reply_size = 0;

    if (!td_link_init(&port)) abort();
    play(data + 1, size - 1);

    free(replies.body);
    free(flash);
    free(port.arena);
    free(port.ram);
    return 0;
}
