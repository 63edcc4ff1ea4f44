#include "td_runtime.h"

#define NAMED(status) case status: return #status

const char *td_status_name(td_status status)
{
    switch ((int)status) {
        NAMED(TD_OK);
        NAMED(TD_BAD_PROGRAM);
        NAMED(TD_WRONG_VERSION);
        NAMED(TD_WRONG_CORE);
        NAMED(TD_MISALIGNED);
        NAMED(TD_ARENA_TOO_SMALL);
        NAMED(TD_NO_KERNEL);
        NAMED(TD_NO_CUSTOM_KERNEL);
        NAMED(TD_INDEX_OUT_OF_RANGE);
        NAMED(TD_SHIFT_OUT_OF_RANGE);
        NAMED(TD_DIVISION_BY_ZERO);
        NAMED(TD_UNINITIALISED_VARIABLE);
        NAMED(TD_LOOP_LIMIT);
        NAMED(TD_STOPPED);
        NAMED(TD_CUSTOM_FAILED);
        NAMED(TD_NOT_LOADED);
        NAMED(TD_NO_VARIABLE);
        NAMED(TD_WRONG_NPU);
        NAMED(TD_NPU_FAILED);
        NAMED(TD_SELFTEST_FAILED);
        NAMED(TD_NO_GOLDENS);
        default: return "an unknown td_status";
    }
}
