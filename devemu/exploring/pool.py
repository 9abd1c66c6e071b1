"""Running jobs in fresh interpreters, one for each host CPU. A job that crashes or loops costs only itself."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from multiprocessing.connection import wait
from tempfile import TemporaryFile
from time import monotonic
from typing import Any, TypeVar

import _devemu

from devemu.engines.fresh import command_for
from devemu.engines.processes import pinning
from devemu.machine.calls import load_calls

_R = TypeVar("_R")


@dataclass(frozen=True)
class Lost:
    """Stands for the result of a job that gave none."""

    timed_out: bool
    exit_code: int


def work() -> None:
    _devemu.die_with_parent()
    function, argument = load_calls(None, sys.stdin.buffer.read())
    with redirect_stdout(sys.stderr):
        result = function(argument)
    sys.stdout.buffer.write(pickle.dumps(result))


def run_jobs(
    function: Callable[[Any], _R],
    arguments: Sequence[object],
    timeout: float | None,
    on_progress: Callable[[int, int], None],
) -> list[_R | Lost]:
    from devemu.host.shipping import ship

    cpus = len(pinning.host_cpus())
    width = min(cpus, pinning.cpu_quota() or cpus)
    waiting = list(enumerate(arguments))[::-1]
    running: dict[Any, tuple[int, subprocess.Popen[bytes], float]] = {}
    results: dict[int, _R | Lost] = {}
    try:
        while waiting or running:
            while waiting and len(running) < width:
                number, argument = waiting.pop()
                process = _start(ship((function, argument), None, []))
                running[process.stdout] = number, process, monotonic() + (timeout or float("inf"))
            ready = wait(list(running), 0.1)
            for output, (number, process, deadline) in list(running.items()):
                if output in ready or monotonic() > deadline:
                    if output not in ready:
                        process.kill()
                    data = process.communicate()[0]
                    results[number] = (
                        pickle.loads(data)
                        if data and not process.returncode
                        else Lost(output not in ready, process.returncode)
                    )
                    del running[output]
            on_progress(len(results), len(arguments))
    finally:
        for _, process, _ in running.values():
            process.kill()
            process.communicate()
    return [results[number] for number in range(len(arguments))]


def _start(job: bytes) -> subprocess.Popen[bytes]:
    with TemporaryFile() as file:
        file.write(job)
        file.seek(0)
        command = command_for(__name__, "work")
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        return subprocess.Popen(command, stdin=file, stdout=subprocess.PIPE, env=environment, start_new_session=True)
