"""An overnight coding-agent loop for firmware that commits only what the board has proved."""

__version__ = "0.1.0"
