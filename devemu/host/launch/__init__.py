"""Preparing a launch."""
