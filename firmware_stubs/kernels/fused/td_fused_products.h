/* Sums of products with constant weights, kept as int32. They wrap. */
#ifndef TD_FUSED_PRODUCTS_H
#define TD_FUSED_PRODUCTS_H

#include "td_layer.h"

typedef struct {
    uint32_t rows, channels, depth;
    uint32_t width;      /* bytes of an input element: 1 or 2 */
    uint32_t own_inputs; /* 1 if each channel has its own `depth` values, and 0 if they share the row's */
    uint32_t packed;     /* for dsp_products: whether its weights are */
} td_products;

/* All but the weights. */
bool td_products_fit(const td_call *call, uint32_t inputs);

#endif
