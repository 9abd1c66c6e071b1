"""SigAct: what the runtime does about a fatal signal."""

from devemu.findings import LogCode
from devemu.machine.recording.events import Level, Signalled
from devemu.machine.waits import Wait
from devemu.runtime.context import Context
from devemu.runtime.registers import CoreRegisters, check_and_reset_reg, reset_reg_all


def on_fatal_signal(context: Context, number: int, fault_address: int | None, stack: str) -> bool:
    """Return whether the original handlers are to be restored and the signal raised again."""
    system, actor = context.system, context.actor
    manager = system.header.manager
    pause = context.profile.timeouts.signal_pause

    def error(message: str) -> None:
        context.error("SigAct", LogCode.SIGNAL_HANDLER_ABNORMAL, f"#sche.except.signal: {message}")

    context.record(Signalled(actor.id, actor.now(), number, fault_address, stack))
    error(f"caught signal {number}.")
    error(f"backtrace of signal {number}:\n{stack}")
    if manager.already_reset.load():
        context.log(Level.WARN, "SigAct", "#sche.except.reset: already reset.")
        actor.sleep(2 * pause, Wait.SIGNAL_HANDLER)
        return False
    manager.already_reset.store(1)  # and nothing ever clears it
    if not manager.init_sche.load() and not manager.init_ctrl.load():
        error("outside a round: calling the original handler, SIG_DFL.")
        return True

    actor.sleep(pause, Wait.SIGNAL_HANDLER)
    windows = [window for window in system.header.mailboxes.column("registers").tolist() if window]
    context.info("ResetRegAll", f"STOP to {len(windows)} cores")
    reset_reg_all([CoreRegisters(system, window) for window in windows])
    actor.sleep(pause, Wait.SIGNAL_HANDLER)
    clean = check_and_reset_reg(system)
    context.info("CheckAndResetReg", "every fast path was closed" if clean else "closed the fast paths left open")
    return True
