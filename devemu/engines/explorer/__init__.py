"""The explorer: every interleaving of a launch's index allocation, from the policy's own code."""
