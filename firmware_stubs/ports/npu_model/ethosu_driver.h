/* The part of Arm's Ethos-U core driver that the adapter uses. td_npu_model.c stands in for the driver. */
#ifndef TD_STAND_IN_ETHOSU_DRIVER_H
#define TD_STAND_IN_ETHOSU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ethosu_driver {
    uint64_t fast_memory;
    size_t fast_memory_size;
    bool reserved;
};

struct ethosu_hw_info {
    struct {
        uint32_t product_major, arch_major_rev;
    } version;
    struct {
        uint32_t macs_per_cc; /* its logarithm to base 2 */
    } cfg;
};

struct ethosu_driver *ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver *driver);
void ethosu_get_hw_info(struct ethosu_driver *driver, struct ethosu_hw_info *hardware);
int ethosu_invoke_v3(struct ethosu_driver *driver, const void *payload, int payload_bytes, uint64_t *bases,
                     const size_t *sizes, int regions, void *user_argument);

#endif
