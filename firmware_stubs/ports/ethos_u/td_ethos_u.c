/* The adapter between tosa-deploy's runtime and Arm's Ethos-U core driver.
 *
 * Compile this file with the driver's include folder, and call td_attach_ethos_u after ethosu_init. */
#include "ethosu_driver.h"
#include "td_runtime.h"

/* Vela numbers the regions so. */
enum { ETHOS_U_WEIGHTS, ETHOS_U_WORKSPACE, ETHOS_U_FAST, ETHOS_U_REGIONS };

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define ETHOS_U_REGISTER(address) (*(volatile uint32_t *)(address))

/* Writes the address of each cache line to one of the System Control Block's maintenance registers. */
static void ethos_u_maintain(uintptr_t operation, const void *data, size_t size)
{
    const uint32_t ccr = ETHOS_U_REGISTER(0xE000ED14u), data_cache_on = 1u << 16;
    uintptr_t line = (uintptr_t)data / TD_NPU_ALIGNMENT * TD_NPU_ALIGNMENT;
    __asm__ volatile("dsb" ::: "memory");
    for (; ccr & data_cache_on && line < (uintptr_t)data + size; line += TD_NPU_ALIGNMENT) {
        ETHOS_U_REGISTER(operation) = line;
    }
    __asm__ volatile("dsb\n\tisb" ::: "memory");
}

__attribute__((weak)) void td_clean_data_cache(const void *data, size_t size)
{
    ethos_u_maintain(0xE000EF68u /* DCCMVAC */, data, size);
}

__attribute__((weak)) void td_invalidate_data_cache(void *data, size_t size)
{
    ethos_u_maintain(0xE000EF5Cu /* DCIMVAC */, data, size);
}
#endif

static bool ethos_u_run(const td_npu_job *job)
{
    /* The driver puts the address of its fast memory in the last place. */
    uint64_t bases[ETHOS_U_REGIONS] = {(uintptr_t)job->weights, (uintptr_t)job->workspace, 0};
    size_t sizes[ETHOS_U_REGIONS] = {job->weights_bytes, job->workspace_bytes, job->fast_bytes};
    int regions = job->fast_bytes ? ETHOS_U_REGIONS : ETHOS_U_FAST;
    struct ethosu_driver *driver = ethosu_reserve_driver();
    if (!driver) return false;
    /* All of it, and not only the inputs: a dirty line could be evicted over what the NPU has written. */
    td_clean_data_cache(job->workspace, job->workspace_bytes);
    int failed = ethosu_invoke_v3(driver, job->payload, (int)job->payload_bytes, bases, sizes, regions, NULL);
    td_invalidate_data_cache(job->workspace, job->workspace_bytes);
    ethosu_release_driver(driver);
    return !failed;
}

bool td_attach_ethos_u(void)
{
    static td_npu npu;
    struct ethosu_hw_info hardware;
    struct ethosu_driver *driver = ethosu_reserve_driver();
    if (!driver) return false;
    ethosu_get_hw_info(driver, &hardware);
    npu.fast_bytes = driver->fast_memory ? (uint32_t)driver->fast_memory_size : 0;
    ethosu_release_driver(driver);
    /* The driver tells the ID register's product number, and not the one that streams carry. */
    if (hardware.version.arch_major_rev == 2) {
        npu.product = TD_ETHOS_U85;
    } else if (hardware.version.arch_major_rev == 1) {
        npu.product = hardware.version.product_major == 6 ? TD_ETHOS_U65 : TD_ETHOS_U55;
    } else {
        return false;
    }
    npu.macs = 1u << hardware.cfg.macs_per_cc;
    npu.publish = td_clean_data_cache;
    npu.run = ethos_u_run;
    td_attach_npu(&npu);
    return true;
}
