"""Users' code runs in the caller's own thread here. This gets the thread back from it."""

import ctypes
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from devemu.machine.frames import users_frames
from devemu.machine.interface import Halted


class Interrupted(Halted):
    """Ctrl-C, in a form that a core does not take for its leaf's exception."""


class Overdue(Halted):
    pass


class Watchdog:
    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds if seconds and seconds < threading.TIMEOUT_MAX else None
        self._lock = threading.Lock()
        self._watched: int | None = None
        self.stack = ""

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises Overdue inside, after the time limit, unless a debugger has the thread."""
        is_main = threading.current_thread() is threading.main_thread()
        takes_ctrl_c = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if takes_ctrl_c:
            signal.signal(signal.SIGINT, _interrupt)
        self._watched = threading.get_ident()
        timer = threading.Timer(self._seconds or 0, self._bite)
        if self._seconds:
            timer.start()
        try:
            yield
        except Interrupted:
            raise KeyboardInterrupt from None
        finally:
            with self._lock:
                self._watched = None
            timer.cancel()
            if takes_ctrl_c:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def _bite(self) -> None:
        with self._lock:
            if self._watched:
                frames = traceback.extract_stack(sys._current_frames()[self._watched])
                if not any(frame.filename.endswith("/bdb.py") for frame in frames):
                    self.stack = "".join(traceback.format_list(users_frames(frames))).rstrip()
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(self._watched), ctypes.py_object(Overdue))


def _interrupt(number: int, frame: object) -> None:
    raise Interrupted
