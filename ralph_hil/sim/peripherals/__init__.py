"""The STM32F407's peripherals, one a file, named as in RM0090."""
