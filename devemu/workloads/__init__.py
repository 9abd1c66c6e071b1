"""What the command line can run."""
