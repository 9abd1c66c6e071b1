"""The boot process: a fresh interpreter that forks the device's processes and outlives none of them.

Starting fresh keeps the caller's threads and `__main__` out of the device. The connection to the host
carries only power commands: a list of processes to start, or None to end them all.
"""

import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NoReturn

from setproctitle import setproctitle

from devemu.engines.block import SharedMemory, map_block
from devemu.engines.processes.member import run_member
from devemu.engines.processes.plan import BOOT_NAME, ProcessPlan
from devemu.machine.actors import HOST
from devemu.machine.calls import load_calls
from devemu.runtime.system import System

# Descriptors can be held open by a fork of their owner, so ends are also checked for at this interval.
_CHECK_SECONDS = 0.25


class _Supervisor:
    def __init__(self, descriptor: int, connection: Connection, host: int) -> None:
        self._descriptor = descriptor
        self._connection = connection
        self._host = host
        self._memory = SharedMemory(map_block(descriptor))
        self._system = System(self._memory, load_calls(self._memory, connection.recv_bytes()))
        self._members: dict[int, BaseProcess] = {}

    def serve(self) -> None:
        while os.getppid() == self._host:
            ready = wait([self._connection, *(each.sentinel for each in self._members.values())], _CHECK_SECONDS)
            self._notice_death(ready)
            if self._connection in ready:
                plans = self._connection.recv()
                if plans is None:
                    self.end_members()
                self._connection.send(self._start(plans or []))

    def _start(self, plans: list[ProcessPlan]) -> list[int | None]:
        gc.freeze()  # a collection in a child would otherwise copy every inherited page
        for plan in plans:
            arguments = self._system, self._memory.block, self._descriptor, plan, os.getpid()
            self._members[plan.number] = get_context("fork").Process(target=run_member, args=arguments)
            self._members[plan.number].start()
        for plan in plans:
            member = self._members[plan.number]
            while not self._system.header.processes[plan.number].pid and not wait([member.sentinel], 0.001):
                pass
        return [self._members[plan.number].pid for plan in plans]

    def _notice_death(self, ready: Sequence[object]) -> None:
        """On the chip the threads are one process, so the first death ends them all."""
        for number, member in self._members.items():
            member.join(_CHECK_SECONDS if member.sentinel in ready else 0)
            if member.exitcode is not None:
                state = self._system.header.processes[number]
                state.exit_code = member.exitcode
                self.end_members()
                state.ended.store(1)
                self._memory.block.ring(HOST)
                return

    def end_members(self) -> None:
        for member in self._members.values():
            member.kill()
        for member in self._members.values():
            member.join()
            member.close()
        self._members.clear()


def _receive_descriptor(connection: int) -> int:
    with socket.socket(fileno=os.dup(connection)) as channel:
        descriptors = socket.recv_fds(channel, 1, 1)[1]
    if not descriptors:
        raise EOFError
    os.set_inheritable(descriptors[0], False)
    return descriptors[0]


def main() -> NoReturn:
    connection, host = map(int, sys.argv[1:3])
    modules = sys.argv[3:]
    setproctitle(BOOT_NAME)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The dispositions of a C program, whatever Python or the caller had set.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    os.set_inheritable(connection, False)
    for module in modules:
        import_module(module)
    with suppress(EOFError, ConnectionError):
        supervisor = _Supervisor(_receive_descriptor(connection), Connection(connection), host)
        try:
            supervisor.serve()
        finally:
            supervisor.end_members()
    os.killpg(0, signal.SIGKILL)  # this process, and any that leaves have started
    raise AssertionError("unreachable")
