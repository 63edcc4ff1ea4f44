/* Sums of products with constant weights, kept as int32. They wrap. */
#ifndef TD_FUSED_PRODUCTS_H
#define TD_FUSED_PRODUCTS_H

#include "td_layer.h"

typedef struct {
    uint32_t rows, channels, depth;
    uint32_t width;      /* bytes of an input element: 1 or 2 */
    uint32_t own_inputs; /* 1 if each channel has its own `depth` values, and 0 if they share the row's */
    uint32_t packed;     /* for dsp_products: 1 if its weights are packed */
} td_products;

/* True if the call has that many inputs, and its data and output suit the parameters. */
bool td_products_fit(const td_call *call, uint32_t inputs);

#endif
