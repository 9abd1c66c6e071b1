"""pyasc's host libraries."""
