"""The ways to run the device's actors."""
