/* The kernels that steer a program, and compute nothing. */
#include "td_program.h"

#define JUMP_WORK 1024 /* stands for the small kernels of a loop's body */

/* Jumps always, or with an input only if that is false. */
static bool verify_jump(const td_call *call)
{
    bool operands = td_has(call, 0, 0, 4) || (td_has(call, 1, 0, 4) && td_holds(&call->inputs[0], 1, 1));
    return operands && ((const jump_params *)call->params)->target <= call->runtime->calls.count;
}

static td_status run_jump(const td_call *call)
{
    td_runtime *runtime = call->runtime;
    uint32_t target = ((const jump_params *)call->params)->target;
    if (call->input_count && *(const uint8_t *)td_in(call, 0)) return TD_OK;
    if (target < runtime->next_call) {
        if (!runtime->loops_left) return TD_LOOP_LIMIT;
        runtime->loops_left--;
    }
    runtime->next_call = target;
    return td_spend(call, JUMP_WORK) ? TD_OK : TD_STOPPED;
}

const td_kernel td_kernel_jump = {verify_jump, run_jump};

/* Comes before the read of a variable that has no initial value. The input is its `written` byte. */
static bool verify_require_written(const td_call *call)
{
    return td_has(call, 1, 0, 0) && td_holds(&call->inputs[0], 1, 1);
}

static td_status run_require_written(const td_call *call)
{
    return *(const uint8_t *)td_in(call, 0) ? TD_OK : TD_UNINITIALISED_VARIABLE;
}

const td_kernel td_kernel_require_written = {verify_require_written, run_require_written};
