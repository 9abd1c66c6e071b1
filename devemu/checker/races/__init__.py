"""Races between cores, found after a launch from the footprints that its blocks and leaves have left."""
