/* The firmware as a Windows process. Its serial line is each connection in turn to a listening socket,
 * whose handle is the one argument. It ends when its standard input does. */
#include <winsock2.h>

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "td_board.h"

#undef main

#define MOST_RAM_BYTES (1u << 30) /* Windows counts it against the page file, even untouched */
#define STACK_BYTES (256 * 1024)
#define BUFFER_BYTES 65536

#if defined(__x86_64__)
#define CORE "x86-64"
#define PROGRAM_COUNTER Rip
#elif defined(__aarch64__)
#define CORE "aarch64"
#define PROGRAM_COUNTER Pc
#else
#define CORE "x86"
#define PROGRAM_COUNTER Eip
#endif

static SOCKET listener, client = INVALID_SOCKET;
static char unsent[BUFFER_BYTES];
static int unsent_bytes;
static HANDLE printed; /* the far end of standard output, so that printf reaches the device log */
static td_port at_boot;

static bool is_readable(SOCKET socket, const struct timeval *patience)
{
    fd_set sockets = {1, {socket}};
    return select(0, &sockets, NULL, NULL, (struct timeval *)patience) > 0;
}

static void accept_client(void)
{
    BOOL on = TRUE;
    u_long off = 0;
    client = accept(listener, NULL, NULL);
    ioctlsocket(client, FIONBIO, &off);
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, (const char *)&on, sizeof on);
}

static void send_unsent(void)
{
    if (unsent_bytes && client != INVALID_SOCKET) send(client, unsent, unsent_bytes, 0);
    unsent_bytes = 0;
}

static void socket_write(const uint8_t *data, size_t size)
{
    while (size--) {
        if (unsent_bytes == BUFFER_BYTES) send_unsent();
        unsent[unsent_bytes++] = (char)*data++;
    }
}

static void pass_on_printed_text(void)
{
    uint8_t text[256];
    DWORD size;
    fflush(stdout);
    while (PeekNamedPipe(printed, NULL, 0, NULL, &size, NULL) && size &&
           ReadFile(printed, text, sizeof text, &size, NULL))
        socket_write(text, size);
}

static size_t socket_read(uint8_t *data, size_t capacity)
{
    static const struct timeval at_once;
    static char buffer[BUFFER_BYTES];
    static size_t size, used;
    if (used == size) {
        pass_on_printed_text();
        if (client == INVALID_SOCKET && is_readable(listener, &at_once)) accept_client();
    }
    send_unsent();
    if (used == size && client != INVALID_SOCKET && is_readable(client, &at_once)) {
        int received = recv(client, buffer, sizeof buffer, 0);
        size = received > 0 ? (size_t)received : 0;
        used = 0;
        if (!size) {
            closesocket(client);
            client = INVALID_SOCKET;
        }
    }
    if (capacity > size - used) capacity = size - used;
    memcpy(data, buffer + used, capacity);
    used += capacity;
    return capacity;
}

static uint32_t nanoseconds(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (uint32_t)(now.QuadPart / rate.QuadPart) * 1000000000u +
           (uint32_t)(now.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart);
}

static DWORD WINAPI run_firmware(void *unused)
{
    td_board = at_boot;
    td_board.stack_bytes = STACK_BYTES;
    td_board.stack = (uint8_t *)((NT_TIB *)NtCurrentTeb())->StackBase - STACK_BYTES;
    td_board_start();
    return unused != NULL;
}

/* Windows has no exec, so the firmware starts again on a new thread.
 * Its stack is committed, so that its use can be measured. */
static bool boot(void)
{
    HANDLE thread = CreateThread(NULL, 2 * STACK_BYTES, run_firmware, NULL, 0, NULL);
    return thread && CloseHandle(thread);
}

static void reset(void)
{
    if (!boot()) ExitProcess(1);
    ExitThread(0);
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

/* The cause is the low half of the exception's code: 5 for a bad address, 0x1D for a bad instruction. */
static LONG WINAPI on_fault(EXCEPTION_POINTERS *fault)
{
    td_board_fault((uintptr_t)fault->ContextRecord->PROGRAM_COUNTER,
                   fault->ExceptionRecord->ExceptionCode & 0xFFFF);
    return EXCEPTION_EXECUTE_HANDLER;
}

void td_board_init(void)
{
    SetUnhandledExceptionFilter(on_fault);
}

void td_board_wait(void)
{
    is_readable(client != INVALID_SOCKET ? client : listener, NULL);
}

static DWORD WINAPI end_with_input(void *unused)
{
    char byte;
    DWORD size;
    while (ReadFile(GetStdHandle(STD_INPUT_HANDLE), &byte, 1, &size, NULL) && size) continue;
    ExitProcess(unused != NULL);
}

int main(int count, char **values)
{
    WSADATA winsock;
    int ends[2];
    if (count != 2) {
        fputs("this firmware is started by `tosa-deploy firmware serve --device host`\n", stderr);
        return 2;
    }
    listener = (SOCKET)strtoul(values[1], NULL, 10);
    if (WSAStartup(MAKEWORD(2, 2), &winsock) || _pipe(ends, 16 * BUFFER_BYTES, _O_BINARY) ||
        _dup2(ends[1], 1) || !CreateThread(NULL, 0, end_with_input, NULL, 0, NULL))
        return 1;
    printed = (HANDLE)_get_osfhandle(ends[0]);
    td_board.ram_bytes = MOST_RAM_BYTES;
    while (!(td_board.ram = malloc(td_board.ram_bytes))) td_board.ram_bytes /= 2;
    at_boot = td_board;
    accept_client();
    if (!boot()) return 1;
    Sleep(INFINITE);
    return 0;
}
