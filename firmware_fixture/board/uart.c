#include "uart.h"

#include "clock.h"
#include "stm32f407.h"

#define TX_PIN 2u
#define RX_PIN 3u
#define AF_USART2 7u

void uart_init(void)
{
    rcc_enable(&RCC->AHB1ENR, RCC_AHB1ENR_GPIOAEN);
    rcc_enable(&RCC->APB1ENR, RCC_APB1ENR_USART2EN);

    /* Both lines idle high; left floating, they would be read as a stray byte. */
    gpio_set_pull(GPIOA, TX_PIN, GPIO_PULL_UP);
    gpio_set_pull(GPIOA, RX_PIN, GPIO_PULL_UP);
    gpio_set_alternate(GPIOA, TX_PIN, AF_USART2);
    gpio_set_alternate(GPIOA, RX_PIN, AF_USART2);

    USART2->BRR = (APB1_CLOCK_HZ + UART_BAUD / 2u) / UART_BAUD;
    USART2->CR1 = USART_CR1_UE | USART_CR1_TE | USART_CR1_RE;
}

void uart_write(const uint8_t *data, size_t len)
{
    for (size_t i = 0; i < len; i++) {
        while (!(USART2->SR & USART_SR_TXE)) {
        }
        USART2->DR = data[i];
    }
}
