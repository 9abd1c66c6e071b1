"""One core of the chip."""
