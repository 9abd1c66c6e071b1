"""What a launch leaves in the shared block for the host to read."""
