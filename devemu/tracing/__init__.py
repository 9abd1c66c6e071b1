"""From recordings to timelines."""
