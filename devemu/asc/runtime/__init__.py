"""pyasc keeps its run-time settings here, in `config`."""

from devemu.asc.runtime import config as config
