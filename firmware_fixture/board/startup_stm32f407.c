/* The vector table, and what runs before main. Handlers have their CMSIS names: define one to take it over. */
#include "stm32f407.h"

/* In the order of their numbers (RM0090, chapter 12). */
#define FOR_EACH_IRQ(X) \
    X(WWDG) X(PVD) X(TAMP_STAMP) X(RTC_WKUP) X(FLASH) X(RCC) X(EXTI0) X(EXTI1) X(EXTI2) X(EXTI3) X(EXTI4) \
    X(DMA1_Stream0) X(DMA1_Stream1) X(DMA1_Stream2) X(DMA1_Stream3) X(DMA1_Stream4) X(DMA1_Stream5) \
    X(DMA1_Stream6) X(ADC) X(CAN1_TX) X(CAN1_RX0) X(CAN1_RX1) X(CAN1_SCE) X(EXTI9_5) X(TIM1_BRK_TIM9) \
    X(TIM1_UP_TIM10) X(TIM1_TRG_COM_TIM11) X(TIM1_CC) X(TIM2) X(TIM3) X(TIM4) X(I2C1_EV) X(I2C1_ER) X(I2C2_EV) \
    X(I2C2_ER) X(SPI1) X(SPI2) X(USART1) X(USART2) X(USART3) X(EXTI15_10) X(RTC_Alarm) X(OTG_FS_WKUP) \
    X(TIM8_BRK_TIM12) X(TIM8_UP_TIM13) X(TIM8_TRG_COM_TIM14) X(TIM8_CC) X(DMA1_Stream7) X(FSMC) X(SDIO) X(TIM5) \
    X(SPI3) X(UART4) X(UART5) X(TIM6_DAC) X(TIM7) X(DMA2_Stream0) X(DMA2_Stream1) X(DMA2_Stream2) X(DMA2_Stream3) \
    X(DMA2_Stream4) X(ETH) X(ETH_WKUP) X(CAN2_TX) X(CAN2_RX0) X(CAN2_RX1) X(CAN2_SCE) X(OTG_FS) X(DMA2_Stream5) \
    X(DMA2_Stream6) X(DMA2_Stream7) X(USART6) X(I2C3_EV) X(I2C3_ER) X(OTG_HS_EP1_OUT) X(OTG_HS_EP1_IN) \
    X(OTG_HS_WKUP) X(OTG_HS) X(DCMI) X(CRYP) X(HASH_RNG) X(FPU)

#define DEFAULTED __attribute__((weak, alias("Default_Handler")))
#define DECLARE_HANDLER(irq) void irq##_IRQHandler(void) DEFAULTED;
#define LIST_HANDLER(irq) irq##_IRQHandler,

typedef void (*handler_t)(void);

extern uint32_t _sidata[], _sdata[], _edata[], _sbss[], _ebss[], _estack[];

int main(void);

/* Stays put, so that a debugger finds the fault registers and the stack as they were. */
void Default_Handler(void)
{
    for (;;) {
    }
}

void Reset_Handler(void);
void NMI_Handler(void) DEFAULTED;
void HardFault_Handler(void) DEFAULTED;
void MemManage_Handler(void) DEFAULTED;
void BusFault_Handler(void) DEFAULTED;
void UsageFault_Handler(void) DEFAULTED;
void SVC_Handler(void) DEFAULTED;
void DebugMon_Handler(void) DEFAULTED;
void PendSV_Handler(void) DEFAULTED;
void SysTick_Handler(void) DEFAULTED;
FOR_EACH_IRQ(DECLARE_HANDLER)

__attribute__((section(".isr_vector"), used)) static const handler_t vector_table[] = {
    (handler_t)_estack, Reset_Handler, NMI_Handler, HardFault_Handler,
    MemManage_Handler, BusFault_Handler, UsageFault_Handler, 0,
    0, 0, 0, SVC_Handler,
    DebugMon_Handler, 0, PendSV_Handler, SysTick_Handler,
    FOR_EACH_IRQ(LIST_HANDLER)
};

void Reset_Handler(void)
{
    SCB_VTOR = (uint32_t)vector_table;
    SCB_CPACR |= SCB_CPACR_FPU_FULL_ACCESS;
    __asm__ volatile("dsb\n isb" ::: "memory");

    const uint32_t *initial = _sidata;
    for (uint32_t *word = _sdata; word < _edata; word++) {
        *word = *initial++;
    }
    for (uint32_t *word = _sbss; word < _ebss; word++) {
        *word = 0u;
    }

    main();
    Default_Handler();
}
