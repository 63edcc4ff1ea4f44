/* A CUSTOM kernel: "popcount" of the domain "example" counts the bits that are set in each int8. */
#include "td_link.h"

#define INT8 3

static bool popcount(const td_call *call)
{
    td_custom_tensor input = td_custom_input(call, 0), output = td_custom_output(call, 0);
    /* Only the kernel knows which operands make sense for it. */
    if (input.element != INT8 || output.element != INT8 || input.size != output.size) return false;
    for (uint32_t i = 0; i < input.size; i++) {
        uint8_t count = 0;
        for (uint8_t bits = ((const uint8_t *)input.data)[i]; bits; bits >>= 1) count += bits & 1;
        ((uint8_t *)output.data)[i] = count;
    }
    return true;
}

/* The built-in boards call this before td_link_init. In a port of your own, set the fields there. */
void td_configure(td_port *port)
{
    static const td_custom_kernel kernels[] = {{"example", "popcount", popcount}};
    port->custom_kernels = kernels;
    port->custom_kernel_count = 1;
}
