"""The ring through which a vector core asks its cube core for work."""

from collections.abc import Callable

from devemu.aicore.core import Core
from devemu.aicore.rules import RuleError, within
from devemu.machine.kernels import Geometry
from devemu.machine.layout import MessageRing
from devemu.machine.waits import Wait


class Messages:
    def __init__(self, core: Core, geometry: Geometry | None) -> None:
        if core.profile.kernel.matmul_aicore:
            raise RuleError("limit-exceeded", "this architecture has no message ring (kernel.matmul_aicore)")
        if not geometry or not geometry.is_mix:
            raise RuntimeError("messages need a kernel of type MIX_AIC_1_1 or MIX_AIC_1_2")
        self._core = core
        self._aivs = geometry.aivs
        self._slots = core.profile.kernel.message_slots
        # Counts only grow, so what earlier blocks sent is simply behind us.
        self._collected = core.header.messages[core.number].requested.load()

    def _own_ring(self) -> MessageRing:
        if self._core.kind != "aiv":
            raise RuntimeError("only a vector core sends messages and waits for replies")
        return self._core.header.messages[self._core.number]

    def send(self, word: int) -> None:
        """A slot stays taken until its reply has been collected."""
        ring = self._own_ring()
        sent = ring.requested.load()
        within("the number of open messages", sent - self._collected + 1, 1, self._slots, "kernel.message_slots")
        ring.slots[sent % self._slots] = word
        ring.requested.store(sent + 1)

    def await_reply(self) -> int:
        ring = self._own_ring()
        self._core.wait_until(self._collected.__lt__, ring.answered, why=Wait.MESSAGE, plight="its cube core's reply")
        self._collected += 1
        return ring.slots[(self._collected - 1) % self._slots]

    def serve(self, sub_block: int, handler: Callable[[int], int | None]) -> None:
        core = self._core
        if core.kind != "aic":
            raise RuntimeError("only a cube core serves messages")
        sender = core.profile.cores.aic + 2 * core.number + within("the sub-block", sub_block, 0, self._aivs - 1)
        ring = core.header.messages[sender]
        answered = ring.answered.load()
        core.wait_until(
            answered.__lt__, ring.requested, why=Wait.MESSAGE, plight=f"a message from sub-block {sub_block}"
        )
        ring.slots[answered % self._slots] = handler(ring.slots[answered % self._slots]) or 0
        ring.answered.store(answered + 1)
