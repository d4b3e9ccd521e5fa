"""Why a board fell silent, faulted or reset. All but `sensor_bus` works over SWD, so on a real board too."""
