"""The process engine: real pinned processes on real atomics."""
