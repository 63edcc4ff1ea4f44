static struct device {
    void (*interrupt)(const struct device *device, void *user_data);
    int is_enabled;
} console;

#define DEVICE_DT_GET(node) (&console)
#define device_is_ready(device) ((device) == &console)
