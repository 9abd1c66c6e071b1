"""Threads count up as they come. It never waits, and ignores the topology."""

from devemu.runtime.policies.base import Policy
from devemu.runtime.thread import Thread


class Arrival(Policy):
    name = "arrival"

    def allocate(self, thread: Thread) -> int:
        return self.by_arrival(thread)
