/* Frames on the wire: a body and its CRC-32, byte-stuffed between two delimiters. */
#ifndef TD_FRAME_H
#define TD_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TD_DELIMITER 0xC1
#define TD_CRC_BYTES 4

typedef struct {
    uint8_t *body;
    uint32_t capacity;
    uint32_t size;      /* above `capacity` once the frame is known to be useless */
    uint8_t run;        /* data bytes until the next code byte */
    bool owe_delimiter; /* the run stands for its data and one delimiter, unless the frame ends there */
} td_decoder;

/* Returns the size of the body, without its CRC, if this byte ends an intact frame, and otherwise 0. */
uint32_t td_frame_decode(td_decoder *decoder, uint8_t byte);

/* Gives up on a frame that is partly received. */
void td_frame_abandon(td_decoder *decoder);

/* `body` needs TD_CRC_BYTES of room after its end. */
void td_frame_send(void (*write)(const uint8_t *data, size_t size), uint8_t *body, uint32_t size);

/* As zlib's. Start a CRC at 0 and an Adler sum at 1. */
uint32_t td_crc32(uint32_t crc, const uint8_t *data, uint32_t size);
uint32_t td_adler32(uint32_t sum, const uint8_t *data, uint32_t size);

static inline uint32_t td_get32(const uint8_t *at)
{
    return (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline void td_put32(uint8_t *at, uint32_t value)
{
    for (int i = 0; i < 4; i++) at[i] = (uint8_t)(value >> 8 * i);
}

#endif
