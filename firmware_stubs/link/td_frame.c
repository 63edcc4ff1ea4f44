#include "td_frame.h"

#define LONGEST_RUN 254
#define ADLER_MODULUS 65521u
#define ADLER_BATCH 5552u /* the most bytes whose sums fit in 32 bits */

uint32_t td_crc32(uint32_t crc, const uint8_t *data, uint32_t size)
{
    /* Four bits at a time: a table for eight would take 1 KiB of flash. */
    static const uint32_t table[16] = {
        0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4, 0x4DB26158, 0x5005713C,
        0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C, 0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
    };
    crc = ~crc;
    while (size--) {
        crc ^= *data++;
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

uint32_t td_adler32(uint32_t sum, const uint8_t *data, uint32_t size)
{
    uint32_t low = sum & 0xFFFF, high = sum >> 16;
    while (size) {
        uint32_t batch = size < ADLER_BATCH ? size : ADLER_BATCH;
        size -= batch;
        while (batch--) {
            low += *data++;
            high += low;
        }
        low %= ADLER_MODULUS;
        high %= ADLER_MODULUS;
    }
    return high << 16 | low;
}

static void append(td_decoder *decoder, uint8_t byte)
{
    if (decoder->size < decoder->capacity)
        decoder->body[decoder->size++] = byte;
    else
        decoder->size = decoder->capacity + 1;
}

static uint32_t finish(td_decoder *decoder)
{
    uint32_t size = decoder->size;
    bool whole = decoder->run == 0 && size > TD_CRC_BYTES && size <= decoder->capacity;
    decoder->size = 0;
    decoder->run = 0;
    decoder->owe_delimiter = false;
    if (!whole) return 0;
    size -= TD_CRC_BYTES;
    return td_crc32(0, decoder->body, size) == td_get32(decoder->body + size) ? size : 0;
}

uint32_t td_frame_decode(td_decoder *decoder, uint8_t byte)
{
    if (byte == TD_DELIMITER) return finish(decoder);
    if (decoder->run) {
        decoder->run--;
        append(decoder, byte);
    } else {
        if (decoder->owe_delimiter) append(decoder, TD_DELIMITER);
        decoder->run = (uint8_t)((byte ^ TD_DELIMITER) - 1);
        decoder->owe_delimiter = decoder->run < LONGEST_RUN;
    }
    return 0;
}

void td_frame_abandon(td_decoder *decoder)
{
    if (decoder->size) decoder->size = decoder->capacity + 1;
}

void td_frame_send(void (*write)(const uint8_t *data, size_t size), uint8_t *body, uint32_t size)
{
    static const uint8_t delimiter = TD_DELIMITER;
    const uint8_t *end = body + size + TD_CRC_BYTES;
    td_put32(body + size, td_crc32(0, body, size));
    write(&delimiter, 1);
    for (;;) {
        size_t run = 0;
        while (run < LONGEST_RUN && body + run < end && body[run] != TD_DELIMITER) run++;
        uint8_t code = (uint8_t)((run + 1) ^ TD_DELIMITER);
        write(&code, 1);
        if (run) write(body, run);
        body += run;
        if (body == end) break;
        if (run < LONGEST_RUN) body++;
    }
    write(&delimiter, 1);
}
