"""These are pyasc's host libraries: `host` works out tilings, and `runtime` answers for the device."""
