"""A core's registers, the words that go through them, and the two resets."""

from devemu.machine.interface import Cell
from devemu.machine.layout import REGISTER_WINDOW
from devemu.runtime.system import System

INIT = 0xFFFFFFFF
STOP = 0xF0000001
HELLO = 0x80000000
GOODBYE = 0x88888888
FAST_PATH_OPEN = 0xE
FAST_PATH_CLOSED = 0xF

LOW_HALF = 0xFFFFFFFF
# An encoded id. The dispatch register holds it plus one.
LEAF = (1 << 26) - 1
NEW_TASK = 1 << 29
TOGGLE = 1 << 30
TASK_ID_SHIFT, TASK_ID_MASK = 32, 0xFFFF
FIRST_SLOT_CHANGED = 1 << 48
# The finish register holds an id's low 31 bits: alone for ACK, or with this bit.
FIN = 1 << 31


class CoreRegisters:
    def __init__(self, system: System, window: int) -> None:
        offsets, cell = system.profile.registers, system.memory.cell
        self.window = window
        self.dispatch = cell(window + offsets.dispatch)
        self.finish = cell(window + offsets.finish)
        self.fast_path: Cell | None = None if offsets.fast_path is None else cell(window + offsets.fast_path)

    def stop(self) -> None:
        self.dispatch.store(STOP + 1)

    def set_fast_path(self, value: int) -> None:
        if self.fast_path:
            self.fast_path.store(value)


def map_registers(system: System) -> None:
    """Give each core its window, at power-on. A harvested slot keeps the address 0."""
    for physical_id in system.physical_ids:
        window = system.regions.registers + physical_id * REGISTER_WINDOW
        system.header.register_table[physical_id] = window
        CoreRegisters(system, window).set_fast_path(FAST_PATH_CLOSED)


def reset_reg_all(cores: list[CoreRegisters]) -> None:
    """Send STOP without GOODBYE, so that the cores stay in their kernel until they time out (ResetRegAll)."""
    for core in cores:
        core.stop()
        core.set_fast_path(FAST_PATH_CLOSED)


def check_and_reset_reg(system: System) -> bool:
    """Close every fast path of the chip, and return whether all were closed already (CheckAndResetReg)."""
    clean = True
    if system.profile.allocation.device_mode:
        for window in filter(None, system.header.register_table):
            fast_path = CoreRegisters(system, window).fast_path
            if fast_path and fast_path.exchange(FAST_PATH_CLOSED) != FAST_PATH_CLOSED:
                clean = False
    return clean
