/* Stands in for Arm's Ethos-U core driver, an NPU and a data cache, in the firmware of an `npu:` device.
 *
 * It holds its caller to what the real ones require, and hands each job to the model of the NPU, in
 * tosa-deploy's own process. TD_NPU_MODEL has the socket to that process, the product, the logarithm of the
 * MACs, and the bytes of fast memory. device/npu_server.py describes the messages. */
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ethosu_driver.h"
#include "td_backend.h"

enum { MESSAGE_JOB, MESSAGE_COMPLAINT };
enum { WEIGHTS, WORKSPACE, FAST, REGIONS };

#define DRIVER_ALIGNMENT 16
#define CACHE_LINE 32
#define KEEP_ALIVE_MILLISECONDS 50

static struct ethosu_driver the_driver;
static int channel;
static unsigned product, log_macs;

/* Memory as the NPU sees it: a copy of each stretch, made when the CPU last cleaned it. */
typedef struct stretch {
    struct stretch *next;
    const uint8_t *start;
    size_t size;
    uint8_t bytes[];
} stretch;

static stretch *cleaned;

static void transfer(void *data, size_t size, bool is_sending)
{
    for (uint8_t *at = data; size;) {
        ssize_t moved = is_sending ? write(channel, at, size) : read(channel, at, size);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) _exit(1);
        at += moved;
        size -= (size_t)moved;
    }
}

static void send_word(uint32_t word)
{
    transfer(&word, sizeof word, true);
}

static void send_block(const void *data, size_t size)
{
    send_word((uint32_t)size);
    transfer((void *)data, size, true);
}

static int complain(const char *text)
{
    send_word(MESSAGE_COMPLAINT);
    send_word(1);
    send_block(text, strlen(text));
    uint8_t noted;
    transfer(&noted, 1, false);
    return -1;
}

/* The stretch that starts there, if it holds that much. */
static stretch *find_cleaned(const void *data, size_t size)
{
    stretch *found = cleaned;
    while (found && !(found->start == data && found->size >= size)) found = found->next;
    return found;
}

static bool is_clean(const void *data, size_t size)
{
    const stretch *found = find_cleaned(data, size);
    return !size || (found && !memcmp(found->bytes, data, size));
}

void td_clean_data_cache(const void *data, size_t size)
{
    const uint8_t *start = data;
    if (!size) return;
    for (stretch **link = &cleaned, *old; (old = *link) != NULL;) {
        if (old->start < start + size && start < old->start + old->size) {
            *link = old->next;
            free(old);
        } else {
            link = &old->next;
        }
    }
    stretch *added = malloc(sizeof *added + size);
    if (!added) abort();
    added->next = cleaned;
    added->start = start;
    added->size = size;
    memcpy(added->bytes, data, size);
    cleaned = added;
}

/* Only now does the CPU see what the NPU wrote. */
void td_invalidate_data_cache(void *data, size_t size)
{
    const stretch *found = find_cleaned(data, size);
    if (((uintptr_t)data | size) % CACHE_LINE) {
        complain("part of a cache line was invalidated, which would lose its neighbours");
    } else if (found) {
        memcpy(data, found->bytes, size);
    }
}

struct ethosu_driver *ethosu_reserve_driver(void)
{
    if (the_driver.reserved) {
        complain("the driver was reserved again without a release, which would wait for ever");
        return NULL;
    }
    the_driver.reserved = true;
    return &the_driver;
}

void ethosu_release_driver(struct ethosu_driver *driver)
{
    driver->reserved = false;
}

void ethosu_get_hw_info(struct ethosu_driver *driver, struct ethosu_hw_info *hardware)
{
    static const uint32_t product_numbers[] = {[TD_ETHOS_U55] = 4, [TD_ETHOS_U65] = 6, [TD_ETHOS_U85] = 7};
    (void)driver;
    hardware->version.product_major = product_numbers[product];
    hardware->version.arch_major_rev = product == TD_ETHOS_U85 ? 2 : 1;
    hardware->cfg.macs_per_cc = log_macs;
}

static const char *fault_in(const void *payload, int size, const uint64_t *bases, const size_t *sizes,
                            int regions)
{
    if ((uintptr_t)payload % DRIVER_ALIGNMENT || size % 4) return "the payload is not aligned";
    if (!is_clean(payload, (size_t)size)) return "the payload was not cleaned from the data cache";
    for (int region = 0; region < regions; region++) {
        if (bases[region] % DRIVER_ALIGNMENT) return "a base address is not aligned to 16 bytes";
        if (region != FAST && !is_clean((void *)(uintptr_t)bases[region], sizes[region])) {
            return "a region was not cleaned from the data cache";
        }
    }
    return NULL;
}

int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_bytes, uint64_t *bases,
                     const size_t *sizes, int regions, void *user_argument)
{
    (void)user_argument;
    if (driver != &the_driver || !driver->reserved) return complain("the driver is not reserved");
    if (regions <= WORKSPACE || regions > REGIONS)
        return complain("Vela's streams take two or three regions");
    if (regions > FAST) {
        if (sizes[FAST] > driver->fast_memory_size) return complain("the fast memory is too small");
        bases[FAST] = driver->fast_memory;
    }
    const char *fault = fault_in(payload, payload_bytes, bases, sizes, regions);
    if (fault) return complain(fault);

    uint8_t *memory[REGIONS];
    send_word(MESSAGE_JOB);
    send_word(1 + (uint32_t)regions);
    send_block(payload, (size_t)payload_bytes);
    for (int region = 0; region < regions; region++) {
        memory[region] = (uint8_t *)(uintptr_t)bases[region];
        if (region == WORKSPACE && sizes[region])
            memory[region] = find_cleaned(memory[region], sizes[region])->bytes;
        send_block(memory[region], sizes[region]);
    }
    struct pollfd answer = {.fd = channel, .events = POLLIN};
    while (poll(&answer, 1, KEEP_ALIVE_MILLISECONDS) <= 0) td_link_keep_alive();
    uint8_t succeeded;
    transfer(&succeeded, 1, false);
    for (int region = WORKSPACE; region < regions; region++) transfer(memory[region], sizes[region], false);
    return succeeded ? 0 : -1;
}

/* What a board's start-up code does with ethosu_init. It leaves `td_configure` to the user's sources. */
__attribute__((constructor)) static void start_npu(void)
{
    const char *settings = getenv("TD_NPU_MODEL");
    void *fast = NULL;
    size_t fast_bytes;
    if (!settings || sscanf(settings, "%d %u %u %zu", &channel, &product, &log_macs, &fast_bytes) != 4)
        return;
    if (fast_bytes && posix_memalign(&fast, DRIVER_ALIGNMENT, fast_bytes)) abort();
    the_driver.fast_memory = (uintptr_t)fast;
    the_driver.fast_memory_size = fast_bytes;
    td_attach_ethos_u();
}
