/* All of tosa-deploy's C API. */
#ifndef TOSA_DEPLOY_H
#define TOSA_DEPLOY_H

#include "td_runtime.h"
#include "td_model.h"
#include "td_link.h"

#endif
