/* The numbers and messages of docs/protocol.md. Not part of the public API. */
#ifndef TD_PROTOCOL_H
#define TD_PROTOCOL_H

#include "td_frame.h"
#include "td_link.h"

#define TD_REQUEST_HEADER 7 /* command, session, sequence number */
#define TD_REPLY_HEADER 8   /* the same, then a status */
#define TD_ADDRESS_BYTES 9  /* region, key, offset */
#define TD_REPLY_FLAG 0x80

enum {
    TD_HELLO = 1,
    TD_PING = 2,
    TD_READ = 3,
    TD_WRITE = 4,
    TD_ERASE = 5,
    TD_LOAD = 6,
    TD_INVOKE = 7,
    TD_VARIABLE = 8
};

/* Regions 2 to 4 are the td_role values. */
enum { TD_REGION_DESCRIPTION = 0, TD_REGION_ARENA = 1, TD_REGION_RAM = 5, TD_REGION_FLASH = 6 };

/* Statuses below 64 are td_status values. */
enum {
    TD_BUSY = 64,
    TD_NO_SESSION = 65,
    TD_FAULT = 66,
    TD_UNKNOWN_COMMAND = 67,
    TD_BAD_REQUEST = 68,
    TD_NOT_HELD = 69,
    TD_FLASH_FAILED = 70
};

/* A request and its reply. They share a buffer, so a command reads its arguments first. */
typedef struct {
    const uint8_t *request;
    uint32_t request_bytes;
    uint8_t *reply;
    uint32_t reply_capacity;
    uint32_t reply_bytes;
} td_exchange;

static inline void td_reply32(td_exchange *exchange, uint32_t value)
{
    td_put32(exchange->reply + exchange->reply_bytes, value);
    exchange->reply_bytes += 4;
}

#endif
