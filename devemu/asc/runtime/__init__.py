"""pyasc's run-time settings."""
