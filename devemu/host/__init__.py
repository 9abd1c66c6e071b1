"""The host: what a user holds, and the driver behind it."""
