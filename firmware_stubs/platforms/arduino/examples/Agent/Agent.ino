// Upload this once, close the serial monitor, and then try any model on the board:
//
//     tosa-deploy compare kws.tflite --device /dev/ttyACM0
#include <tosa_deploy_agent.h>

#if defined(USE_TINYUSB)
#include <Adafruit_TinyUSB.h> // has Serial on the cores that use it
#endif

static uint8_t ram[64 * 1024]; // for the program and the arena: give it all that the board can spare
static TosaDeployAgent agent;

void setup()
{
    Serial.begin(115200);
    agent.begin(Serial, ram, sizeof ram);
}

void loop()
{
    agent.poll();
}
