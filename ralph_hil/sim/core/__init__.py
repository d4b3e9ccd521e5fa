"""The Cortex-M4: time, memory, exceptions, its own peripherals, and what makes waiting cheap."""
