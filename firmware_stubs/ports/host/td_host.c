/* The firmware as a POSIX process. Its serial line is each connection in turn to a listening socket,
 * whose descriptor is the one argument. The firmware's own `main` is renamed by the build. */
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "td_board.h"

#undef main

#define MOST_RAM_BYTES (2u << 30)
#define STACK_BYTES (256 * 1024)
#define BUFFER_BYTES 65536

#if defined(__x86_64__)
#define CORE "x86-64"
#elif defined(__aarch64__)
#define CORE "aarch64"
#else
#define CORE "host"
#endif

static char **arguments;
static int listener;
static bool connected; /* the client is standard output, so that printf reaches the device log */

static bool is_readable(int descriptor, int milliseconds)
{
    struct pollfd wanted = {.fd = descriptor, .events = POLLIN};
    return poll(&wanted, 1, milliseconds) > 0;
}

static void accept_client(void)
{
    int on = 1, client = accept(listener, NULL, NULL);
    if (client < 0) return;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    dup2(client, STDOUT_FILENO);
    close(client);
    clearerr(stdout);
    connected = true;
}

static size_t socket_read(uint8_t *data, size_t capacity)
{
    static uint8_t buffer[BUFFER_BYTES];
    static size_t size, used;
    fflush(stdout);
    if (!connected && is_readable(listener, 0)) accept_client();
    if (used == size && connected && is_readable(STDOUT_FILENO, 0)) {
        ssize_t received = recv(STDOUT_FILENO, buffer, sizeof buffer, 0);
        connected = received > 0;
        size = connected ? (size_t)received : 0;
        used = 0;
    }
    if (capacity > size - used) capacity = size - used;
    memcpy(data, buffer + used, capacity);
    used += capacity;
    return capacity;
}

static void socket_write(const uint8_t *data, size_t size)
{
    if (connected) fwrite(data, 1, size, stdout);
}

static uint32_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)now.tv_sec * 1000000000u + (uint32_t)now.tv_nsec;
}

/* The new process finds its client still on standard output. */
static void reset(void)
{
    execv(arguments[0], arguments);
}

td_port td_board = {
    .read = socket_read,
    .write = socket_write,
    .ticks = nanoseconds,
    .ticks_per_second = 1000000000,
    .tick_unit = TD_TICKS_NANOSECONDS,
    .board = "host",
    .core = CORE,
    .receive_buffer_bytes = 4 * BUFFER_BYTES,
    .frame_bytes = BUFFER_BYTES,
    .reset = reset,
};

static uintptr_t program_counter(const ucontext_t *context)
{
#if defined(__linux__) && defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#elif defined(__linux__) && defined(__aarch64__)
    return (uintptr_t)context->uc_mcontext.pc;
#elif defined(__APPLE__) && defined(__x86_64__)
    return (uintptr_t)context->uc_mcontext->__ss.__rip;
#elif defined(__APPLE__) && defined(__aarch64__)
    return (uintptr_t)__darwin_arm_thread_state64_get_pc(context->uc_mcontext->__ss);
#else
    (void)context;
    return 0;
#endif
}

static void on_fault(int number, siginfo_t *information, void *context)
{
    (void)information;
    td_board_fault(program_counter(context), (uint32_t)number);
}

void td_board_init(void)
{
    static uint8_t fault_stack[BUFFER_BYTES];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT};
    stack_t stack = {.ss_sp = fault_stack, .ss_size = sizeof fault_stack};
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaltstack(&stack, NULL);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigaction(faults[i], &action, NULL);
}

void td_board_wait(void)
{
    is_readable(connected ? STDOUT_FILENO : listener, -1);
}

static void *run_firmware(void *unused)
{
    td_board_start();
    return unused;
}

/* On a stack of our own, whose use can be measured as on a board. */
static int run_on_own_stack(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    td_board.stack_bytes = STACK_BYTES;
    return posix_memalign(&td_board.stack, BUFFER_BYTES, STACK_BYTES) || pthread_attr_init(&attributes) ||
           pthread_attr_setstack(&attributes, td_board.stack, STACK_BYTES) ||
           pthread_create(&thread, &attributes, run_firmware, NULL) || pthread_join(thread, NULL);
}

int main(int count, char **values)
{
    static char output[BUFFER_BYTES];
    struct sockaddr_storage peer;
    socklen_t peer_size = sizeof peer;
    if (count != 2) {
        fputs("this firmware is started by `tosa-deploy firmware serve --device host`\n", stderr);
        return 2;
    }
    arguments = values;
    listener = atoi(values[1]);
    signal(SIGPIPE, SIG_IGN);
    setvbuf(stdout, output, _IOFBF, sizeof output);
    /* Pages cost nothing until they are touched, but the address space may be limited. */
    td_board.ram_bytes = MOST_RAM_BYTES;
    while (!(td_board.ram = malloc(td_board.ram_bytes))) td_board.ram_bytes /= 2;
    connected = getpeername(STDOUT_FILENO, (struct sockaddr *)&peer, &peer_size) == 0;
    if (!connected) accept_client();
    return run_on_own_stack();
}
