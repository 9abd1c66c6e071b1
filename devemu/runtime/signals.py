"""What the runtime does about a fatal signal."""

from devemu.findings import LogCode
from devemu.machine.recording.events import Level, Noted, Signalled
from devemu.machine.waits import Wait
from devemu.runtime.context import Context
from devemu.runtime.registers import CoreRegisters, check_and_reset_reg, reset_reg_all

_ORIGINAL_HANDLERS = {"default": "SIG_DFL", "ignore": "SIG_IGN", "custom": "a custom one"}


def on_fatal_signal(context: Context, number: int, fault_address: int | None, stack: str) -> bool:
    """Handle a signal (SigAct), and return whether it is to end the process. Only a true fault has an address."""
    system, actor = context.system, context.actor
    manager = system.header.manager
    original = context.profile.runtime.original_handler
    # To return from a true fault is to meet it again for ever, so that ends the process whatever its handler.
    is_deadly = original == "default" or fault_address is not None
    signalled = Signalled(actor.id, actor.now(), number, fault_address, stack)
    if is_deadly:
        context.record(signalled)
    else:
        context.serial = _launch_under_way(context)
    if manager.handlers_restored:
        _call_original_handler(context, number, is_deadly)
        return is_deadly

    _error(context, f"caught signal {number}.")
    _error(context, f"backtrace of signal {number}:\n{stack}")
    if manager.already_reset.load():
        context.log(Level.WARN, "SigAct", "#sche.except.reset: already reset.")
        if not is_deadly:
            _note(context, f"signal {number} was not passed on: the signal handler takes the reset for done")
        actor.sleep(2 * context.profile.timeouts.signal_pause, Wait.SIGNAL_HANDLER)
        return is_deadly and original != "default"  # with SIG_DFL, the first signal is about to end the device
    manager.already_reset.store(1)  # and nothing ever clears it
    if not manager.init_sche.load() and not manager.init_ctrl.load():
        _error(context, f"outside a round: calling the original handler, {_ORIGINAL_HANDLERS[original]}.")
    else:
        if not is_deadly:  # the process lives, but the round does not
            context.record(signalled)
        _reset_registers(context)
        if not is_deadly:
            manager.handlers_restored = 1
    _call_original_handler(context, number, is_deadly)
    return is_deadly


def _reset_registers(context: Context) -> None:
    """Stop every scheduler's cores, and close the fast paths (DeviceSchedMachine::ResetRegAll)."""
    system, pause = context.system, context.profile.timeouts.signal_pause
    context.actor.sleep(pause, Wait.SIGNAL_HANDLER)
    windows = [window for window in system.header.mailboxes.column("registers").tolist() if window]
    context.info("ResetRegAll", f"STOP to {len(windows)} cores")
    reset_reg_all([CoreRegisters(system, window) for window in windows])
    context.actor.sleep(pause, Wait.SIGNAL_HANDLER)
    clean = check_and_reset_reg(system)
    context.info("CheckAndResetReg", "every fast path was closed" if clean else "closed the fast paths left open")


def _call_original_handler(context: Context, number: int, is_deadly: bool) -> None:
    """Do what the handler that GetSigHandle finds would. Ending the process is left to the engine."""
    is_custom = context.profile.runtime.original_handler == "custom"
    if is_custom:
        context.log(Level.WARN, "OriginalHandler", f"the custom handler got signal {number}, and returns.")
    if not is_deadly:
        fate = "went to the custom handler" if is_custom else "was ignored"
        _note(context, f"signal {number} {fate}, and its process carried on")


def _launch_under_way(context: Context) -> int:
    """Return the serial of the actor's launch, or else of the oldest that anyone is in, or else 0."""
    actors = context.system.header.actors
    serials: list[int] = actors.column("serial").tolist()
    return actors[context.actor.id].serial or min(filter(None, serials), default=0)


def _error(context: Context, message: str) -> None:
    context.error("SigAct", LogCode.SIGNAL_HANDLER_ABNORMAL, f"#sche.except.signal: {message}")


def _note(context: Context, text: str) -> None:
    context.record(Noted(context.actor.id, context.actor.now(), text))
