"""The virtual board: an STM32F407 and its sensor, reached through pyOCD and pyserial."""
