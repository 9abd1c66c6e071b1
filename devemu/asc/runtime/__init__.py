"""pyasc's run-time settings."""

from devemu.asc.runtime import config as config
