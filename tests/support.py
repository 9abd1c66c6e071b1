import ast
import gc
import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

import devemu
from devemu.cli.exit_status import status_of_command

ROOT = Path(__file__).parent.parent
on_processes = pytest.mark.devemu(engine=["process"])


def vectors(name):
    return json.loads((ROOT / "tests" / "vectors" / f"{name}.json").read_text())


def nothing():
    pass


def wide(leaves, core="aiv"):
    graph = devemu.Graph()
    for _ in range(leaves):
        graph.add(nothing, core=core)
    return graph


def chain(*functions):
    graph, previous = devemu.Graph(), ()
    for function in functions:
        previous = graph.add(function, after=previous)
    return graph


def failure(device, graph, **launch):
    with pytest.raises(devemu.DeviceError) as caught:
        device.run(graph, **launch)
    return caught.value


def said(device, function):
    """What it returns on a core, which must be a literal."""
    result = device.run(chain(lambda: print(repr(function()))), block_dim=1)
    assert not result.findings
    return ast.literal_eval(result.prints[0].text)


def kinds(error):
    return [finding.kind for finding in error.findings]


def indices(result):
    return [thread.index for thread in result.threads[1:]]


def statuses(result):
    return [thread.status for thread in result.threads[1:]]


def cli_process(*arguments, **keywords):
    command = [sys.executable, "-m", "devemu", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **keywords)


def cli(*arguments, cwd=".", **keywords):
    """In this process, which saves loading devemu, unless the command needs one of its own."""
    if keywords or "exec" in arguments:
        return cli_process(*arguments, cwd=cwd, **keywords)
    argv = ["devemu", *map(str, arguments)]
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace", write_through=True) for _ in range(2))
    interrupt_handler = signal.getsignal(signal.SIGINT)
    with mock.patch.multiple(sys, argv=argv, stdout=out, stderr=err), mock.patch.dict(os.environ), chdir(cwd):
        try:
            status = status_of_command()
        finally:
            gc.unfreeze()
            signal.signal(signal.SIGINT, interrupt_handler)
    return subprocess.CompletedProcess(argv, status, *(each.buffer.getvalue().decode() for each in (out, err)))


def cli_json(*arguments, status=0):
    done = cli(*arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def eventually(condition):
    """For a state in another process that has no event to wait on. The limit only ends a broken test."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def family(result):
    """The boot process of the device that ran a round, and its children."""
    boot = psutil.Process(result.threads[0].pid).parent()
    return [boot, *boot.children()]


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return list(filter(lives, processes))


class Gate:
    """Holds a leaf, and with it a worker process, until the test lets go."""

    def __init__(self, folder):
        self.path = str(folder / "gate")
        os.mkfifo(self.path)

    def leaf(self):
        with open(self.path, "rb") as pipe:
            pipe.read()

    def reached(self):
        """Blocks until the leaf runs. Closing the result lets it go."""
        return open(self.path, "wb")
