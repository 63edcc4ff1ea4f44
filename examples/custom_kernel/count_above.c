/* A CUSTOM kernel: counts the values in each row that are above a threshold.
 *
 * Build it into a board with `tosa-deploy firmware build`. An application with no link puts the same array
 * in the td_options that it gives to td_load. */
#include "td_board.h"

enum { INT8 = 3, INT32 = 5 };

static bool count_above(const td_call *call)
{
    td_custom_tensor samples = td_custom_input(call, 0), counts = td_custom_output(call, 0);
    uint32_t attribute_bytes;
    const int8_t *threshold = (const int8_t *)td_custom_attributes(call, &attribute_bytes);

    /* The runtime has checked that each shape fits its bytes. What they should be is for us to check. */
    if (samples.element != INT8 || samples.rank != 2 || attribute_bytes != 1) return false;
    if (counts.element != INT32 || counts.rank != 1 || counts.shape[0] != samples.shape[0]) return false;

    const int8_t *sample = samples.data;
    for (uint32_t row = 0; row < samples.shape[0]; row++) {
        int32_t count = 0;
        for (uint32_t i = 0; i < samples.shape[1]; i++) count += *sample++ > *threshold;
        ((int32_t *)counts.data)[row] = count;
    }
    return true;
}

static const td_custom_kernel kernels[] = {{"example", "count_above", count_above}};

void td_configure(td_port *port)
{
    port->custom_kernels = kernels;
    port->custom_kernel_count = sizeof kernels / sizeof kernels[0];
}
