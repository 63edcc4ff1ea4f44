/* An STM32F405 on its 16 MHz reset clock, with USART1 on PA9 and PA10, as QEMU's netduinoplus2 runs it
 * with -icount shift=0. There TIM2 counts one for each instruction; on the chip it counts cycles. */
#include "td_cortex_m.h"

#define RCC_AHB1ENR TD_REGISTER(0x40023830)
#define RCC_APB1ENR TD_REGISTER(0x40023840)
#define RCC_APB2ENR TD_REGISTER(0x40023844)
#define GPIOA_MODER TD_REGISTER(0x40020000)
#define GPIOA_AFRH TD_REGISTER(0x40020024)
#define TIM2_CR1 TD_REGISTER(0x40000000)
#define TIM2_CNT TD_REGISTER(0x40000024)
#define USART_SR TD_REGISTER(0x40011000)
#define USART_DR TD_REGISTER(0x40011004)
#define USART_BRR TD_REGISTER(0x40011008)
#define USART_CR1 TD_REGISTER(0x4001100C)
#define USART_INTERRUPT 37

enum { SR_ORE = 1 << 3, SR_RXNE = 1 << 5, SR_TXE = 1 << 7 };
enum { CR1_RE = 1 << 2, CR1_TE = 1 << 3, CR1_RXNEIE = 1 << 5, CR1_UE = 1 << 13 };

static size_t usart_read(uint8_t *data, size_t capacity)
{
    size_t size = 0;
    /* Reading SR and then DR clears an overrun, which can be left set with no byte waiting. */
    for (uint32_t status; size < capacity && (status = USART_SR) & (SR_RXNE | SR_ORE);) {
        uint8_t byte = (uint8_t)USART_DR;
        if (status & SR_RXNE) data[size++] = byte;
    }
    return size;
}

static void usart_write(const uint8_t *data, size_t size)
{
    while (size--) {
        while (!(USART_SR & SR_TXE)) continue;
        USART_DR = *data++;
    }
}

static uint32_t timer(void)
{
    return TIM2_CNT;
}

/* The USART holds one byte, so receive_buffer_bytes stays 0. QEMU cannot program the flash. */
td_port td_board = {
    .read = usart_read,
    .write = usart_write,
    .ticks = timer,
    .ticks_per_second = TD_EMULATED_TICKS_PER_SECOND,
    .tick_unit = TD_TICKS_INSTRUCTIONS,
    .board = "stm32f405",
    .core = "cortex-m4",
    .frame_bytes = 4128, /* long frames make up for sending one at a time */
    .reset = td_cortex_m_reset,
};

void td_board_init(void)
{
    RCC_AHB1ENR |= 1 << 0; /* GPIOA */
    RCC_APB1ENR |= 1 << 0; /* TIM2 */
    RCC_APB2ENR |= 1 << 4; /* USART1 */
    GPIOA_MODER |= 2 << 18 | 2 << 20;
    GPIOA_AFRH |= 7 << 4 | 7 << 8;
    TIM2_CR1 = 1;
    USART_BRR = (16000000 + 115200 / 2) / 115200;
    USART_CR1 = CR1_UE | CR1_TE | CR1_RE | CR1_RXNEIE;
    td_enable_interrupt(USART_INTERRUPT);
}

void td_board_wait(void)
{
    td_clear_interrupt(USART_INTERRUPT);
    if (!(USART_SR & (SR_RXNE | SR_ORE))) td_sleep();
}
