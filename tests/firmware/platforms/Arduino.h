/* A native USB port: a write takes only what fits a packet, or nothing, and a short packet waits for flush. */
#include "line.h"

class Stream {
    uint8_t packet[64];
    size_t size = 0;

public:
    void begin(unsigned long) {}
    int read()
    {
        uint8_t byte;
        return line_read(&byte, 1, 0) ? byte : -1;
    }
    void flush()
    {
        line_write(packet, size);
        size = 0;
    }
    size_t write(const uint8_t *data, size_t count)
    {
        size_t taken = 0;
        while (taken < count && size < sizeof packet) packet[size++] = data[taken++];
        if (!taken) flush();
        return taken;
    }
};

static Stream Serial;
inline unsigned long micros() { return line_microseconds(); }
inline unsigned long millis() { return line_microseconds() / 1000; }
inline void yield() { usleep(100); }

void setup();
void loop();

int main()
{
    for (setup();;) loop();
}
