/* A back end is whatever runs a model behind the link: our runtime, a vendor's, or an NPU's driver. */
#ifndef TD_BACKEND_H
#define TD_BACKEND_H

#include "td_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The values of both enums are part of the serial protocol. */
typedef enum { TD_ROLE_INPUT = 2, TD_ROLE_OUTPUT = 3, TD_ROLE_VARIABLE = 4 } td_role;

typedef enum {
    TD_VARIABLE_QUERY = 0,   /* answer TD_UNINITIALISED_VARIABLE if it has no value */
    TD_VARIABLE_WRITTEN = 1, /* the host has given it a value */
    TD_VARIABLE_RESET = 2
} td_variable_action;

typedef struct {
    /* Given. Both are aligned to TD_ALIGNMENT, and stay until the next load. */
    const void *payload;
    uint32_t payload_bytes;
    void *arena;
    uint32_t arena_bytes;
    /* For the back end to set. */
    uint32_t arena_needed; /* also with TD_ARENA_TOO_SMALL */
    uint32_t steps;        /* in one invocation, at first 1; after a failure, the step at fault */
} td_load_request;

typedef struct {
    const char *name;
    /* What the host sends: "program" (schema/program.fbs) or "tosa" (the plain .tosa file). */
    const char *payload;
    /* The payload comes from outside: verify it. Variables start at their initial values. */
    td_status (*load)(td_load_request *request);
    /* An input or output by position, or a variable by uid. `data` is NULL if there is none. */
    td_tensor (*tensor)(td_role role, uint32_t key);
    /* Called for each step of an invocation in order, from 0. */
    td_status (*step)(uint32_t index);

    /* ---- Optional ---- */

    /* Tells the host what can run here, through td_describe. */
    void (*describe)(void);
    /* Called before step 0, and not timed. */
    void (*begin)(void);
    td_status (*variable)(td_variable_action action, uint32_t uid);
} td_backend;

/* Our runtime. */
extern const td_backend td_program_backend;

/* One line of the device's description. docs/protocol.md lists the keys. */
void td_describe(const char *key, const char *value);
void td_describe_number(const char *key, uint32_t value);

/* The context given to td_link_init_with, or NULL. */
void *td_link_context(void);

/* Long work calls this at least once a second; the time that it takes is not counted.
 * If it gives false, a new host has connected: return TD_STOPPED. */
bool td_link_keep_alive(void);

#ifdef __cplusplus
}
#endif

#endif
