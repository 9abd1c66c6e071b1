"""Python stacks of the device's processes, dumped into shared memory by faulthandler."""

import faulthandler
import os
import re
import signal
import traceback

from devemu.frames import users_frames
from devemu.machine.layout import STACK_DUMP_SIZE
from devemu.runtime.system import System

DUMP_SIGNAL = signal.SIGRTMIN + 3

_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')


def _address(system: System, process: int) -> int:
    return system.regions.stack_dumps + process * STACK_DUMP_SIZE


def dump_on_signal(system: System, descriptor: int, process: int) -> None:
    system.memory.clear(_address(system, process), STACK_DUMP_SIZE)  # of the process that this one replaces
    own = os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY)  # unlike dup(), this has its own offset
    os.lseek(own, _address(system, process), os.SEEK_SET)
    faulthandler.register(DUMP_SIGNAL, own, all_threads=False)


def raw_dump(system: System, process: int) -> bytes:
    start = _address(system, process)
    return bytes(system.memory.bytes[start : start + STACK_DUMP_SIZE]).partition(b"\0")[0]


def read_stack(system: System, process: int) -> str:
    """Return the newest dump, laid out like a traceback."""
    newest = raw_dump(system, process).decode("unicode_escape", "replace").rpartition("Stack (most")[2]
    frames = [traceback.FrameSummary(file, int(line), name) for file, line, name in _FRAME.findall(newest)]
    return "".join(traceback.StackSummary.from_list(users_frames(frames[::-1])).format()).rstrip()
