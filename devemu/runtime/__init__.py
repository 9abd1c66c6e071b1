"""The AICPU protocol, as plain blocking code that any engine can run."""
