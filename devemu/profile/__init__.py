"""What a chip is: its description, how that is loaded, and the launch shapes that follow from it."""
