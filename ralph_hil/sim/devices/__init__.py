"""What is wired to the chip: the I2C bus and its devices, and the serial cable."""
