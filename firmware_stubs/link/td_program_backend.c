/* Our runtime, as a back end. */
#include "td_describe.h"
#include "td_session.h"

static td_runtime runtime;

static bool keep_alive(void *context)
{
    (void)context;
    return td_link_keep_alive();
}

static td_status load(td_load_request *request)
{
    const td_port *port = td_device.port;
    td_options options = {.poll = keep_alive,
                          .poll_context = td_device.context,
                          .loop_limit = port->loop_limit,
                          .custom_kernels = port->custom_kernels,
                          .custom_kernel_count = port->custom_kernel_count};
    uint32_t padding = td_attached_npu() ? (uint32_t)(-(uintptr_t)request->arena % TD_NPU_ALIGNMENT) : 0;
    if (padding && padding <= request->arena_bytes) {
        request->arena = (uint8_t *)request->arena + padding;
        request->arena_bytes -= padding;
    }
    td_status status = td_load(&runtime, request->payload, request->payload_bytes, request->arena,
                               request->arena_bytes, &options);
    request->arena_needed = runtime.arena_bytes;
    request->steps = status == TD_OK ? runtime.step_count : runtime.step;
    return status;
}

static td_tensor tensor(td_role role, uint32_t key)
{
    if (role == TD_ROLE_VARIABLE) return td_variable(&runtime, key);
    return role == TD_ROLE_INPUT ? td_input(&runtime, key) : td_output(&runtime, key);
}

static void begin(void)
{
    td_begin(&runtime);
}

static td_status step(uint32_t index)
{
    (void)index;
    return td_step(&runtime);
}

static td_status variable(td_variable_action action, uint32_t uid)
{
    if (action == TD_VARIABLE_WRITTEN) return td_mark_variable_initialised(&runtime, uid);
    if (action == TD_VARIABLE_RESET) return td_reset_variable(&runtime, uid);
    return td_variable_is_initialised(&runtime, uid) ? TD_OK : TD_UNINITIALISED_VARIABLE;
}

/* One hexadecimal number, in which bit N stands for kernel N. */
static void describe_kernels(void)
{
    td_describe_text("kernels=");
    for (uint32_t id = TD_KERNEL_IDS; id;) {
        char digit[2] = {0};
        for (int bit = 0; bit < 4; bit++) digit[0] = (char)(digit[0] << 1 | td_has_kernel(--id));
        digit[0] = "0123456789abcdef"[(int)digit[0]];
        td_describe_text(digit);
    }
    td_describe_text("\n");
}

static void describe_npu(const td_npu *npu)
{
    td_describe_number("npu_product", npu->product);
    td_describe_number("npu_macs", npu->macs);
    td_describe_number("npu_fast", npu->fast_bytes);
}

static void describe(void)
{
    const td_port *port = td_device.port;
    td_describe("spec", "1.0");
    td_describe("profiles", "pro-int pro-fp");
    td_describe("extensions", "int16 int4 bf16 fp8e4m3 fp8e5m2 fft variable controlflow dynamic "
                              "doubleround inexactround");
    td_describe_number("program_version", TD_PROGRAM_VERSION);
    td_describe_number("kernel_abi", TD_KERNEL_ABI);
    td_describe_number("kernel_core", td_build_core());
    describe_kernels();
    if (td_attached_npu()) describe_npu(td_attached_npu());
    for (uint32_t i = 0; i < port->custom_kernel_count; i++) {
        td_describe_text("custom=");
        td_describe_text(port->custom_kernels[i].domain_name);
        td_describe_text("\t");
        td_describe_text(port->custom_kernels[i].operator_name);
        td_describe_text("\n");
    }
}

const td_backend td_program_backend = {
    .name = "tosa-deploy",
    .payload = "program",
    .load = load,
    .tensor = tensor,
    .step = step,
    .describe = describe,
    .begin = begin,
    .variable = variable,
};
