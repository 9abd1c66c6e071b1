"""Upstream's DeviceTrace: short messages that threads leave, and that reach the host only when something fails.

They have nothing to do with a launch's trace. Neither function takes an atomic step of the protocol.
"""

from devemu.machine.actors import CTRL, FIRST_THREAD, STAND_IN
from devemu.machine.recording.events import Level, Logged
from devemu.runtime.context import Context
from devemu.runtime.system import System


def leave_trace_message(system: System, actor: int, text: str) -> None:
    """Keep a message for a later report (DEV_ATRACE). No actor leaves more than one between two resets."""
    message = system.header.actors[actor].trace_message
    message[:] = text.encode()[: len(message)].ljust(len(message), b"\0")


def report_trace_messages(context: Context) -> None:
    """Put every thread's message into the device log, whatever its level (ReportTraceMsg)."""
    if not context.profile.allocation.device_mode:  # upstream's host simulation has no trace library
        return
    lines = []
    for actor in range(CTRL, STAND_IN):
        text = bytes(context.system.header.actors[actor].trace_message).rstrip(b"\0").decode(errors="replace")
        if text:
            lines.append(f"ctrl: {text}" if actor == CTRL else f"thread {actor - FIRST_THREAD}: {text}")
    message = f"#trace.report: {'; '.join(lines)}"
    context.record(Logged(context.actor.id, context.actor.now(), Level.INFO, "ReportTraceMsg", message))
