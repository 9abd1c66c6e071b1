"""A limit of the host gives one plain line and status 2, and is never blamed on the user's code."""

import os
import shlex
import subprocess
import sys

import pytest
from support import ROOT, cli

import devemu
from devemu.findings import HostLimitError

FILES = {
    "chip.yaml": "extends: dav2201\n",
    "topo.json": '[{"taskId": 0, "funcName": "a", "coreType": "AIV", "execTime": 4, "successors": []}]',
    "talk.py": "print('x' * 100_000)\n",
    "mine.cpp": """#include <devemu/policy.hpp>
        struct Mine { void reset() {} int allocate(const devemu::Launch &) { return 1; } };
        DEVEMU_POLICY(Mine)""",
}
ONE_SHAPE = "--cpus 4,5,6 --schedulers 3"
WITH_A_BLOCK = [
    "wide --leaves 10",
    f"explore {ONE_SHAPE}",
    "explore --protocol --schedules 1",
    "replay topo.json",
    f"exec {shlex.quote(str(ROOT / 'examples' / 'add_with_flags.py'))}",
    "profile validate chip.yaml",
]


@pytest.fixture
def shell(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def shell(limit, command, stdout=subprocess.PIPE):
        line = f"{limit}\nexec {shlex.quote(sys.executable)} -m devemu {command}"
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.run(
            ["bash", "-c", line], cwd=tmp_path, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
        )

    return shell


def assert_refused(done, words):
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert done.stderr.startswith("Error: ")
    assert words in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("limit", ["-v 8000000", "-f 64"])
@pytest.mark.parametrize("command", WITH_A_BLOCK, ids=lambda command: command[:12])
@pytest.mark.slow(keep=2)
def test_no_room_for_the_shared_block(shell, limit, command):
    assert_refused(shell(f"ulimit {limit}", command), f"ulimit {limit[:2]}")


@pytest.mark.parametrize("kibibytes", range(30_000, 100_001, 10_000))
def test_no_room_for_numpy(shell, kibibytes):
    assert_refused(shell(f"ulimit -v {kibibytes}", "replay topo.json"), "ulimit -v")


@pytest.mark.parametrize("command", ["wide", f"explore {ONE_SHAPE}"])
def test_too_few_descriptors(shell, command):
    assert_refused(shell("ulimit -n 6", command), "ulimit -n")


@pytest.mark.parametrize("limit", ["-n 9", "-f 1"])
@pytest.mark.slow
def test_a_limit_on_the_compiler_is_no_fault_of_the_policy(shell, limit):
    assert_refused(shell(f"ulimit {limit}", f"explore --policy mine.cpp {ONE_SHAPE}"), f"ulimit {limit[:2]}")


@pytest.mark.slow
def test_a_limit_on_a_built_policy_is_no_fault_of_its_own(shell):
    command = f"explore --policy mine.cpp {ONE_SHAPE}"
    shell("", command)
    assert_refused(shell("ulimit -f 0", command), "ulimit -f")


def test_a_policy_that_only_mentions_a_limit_does_not_build(tmp_path):
    (tmp_path / "bad.cpp").write_text('static_assert(false, "out of memory");\n')
    done = cli("explore", "--policy", tmp_path / "bad.cpp")
    assert "the policy does not build" in done.stderr


@pytest.mark.parametrize("command", ["--help", "ps", "profile schema", "exec talk.py", "wide --leaves 1 --engine sim"])
@pytest.mark.slow(keep=1)
def test_an_output_that_is_closed_full_or_unread(shell, command):
    assert_refused(shell("", f"{command} >&-"), "standard output is closed")
    assert_refused(shell("", f"{command} >/dev/full"), "standard output: No space left")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as unread:
        assert_refused(shell("", command, stdout=unread), "standard output: Broken pipe")


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize("command", ["wide --leaves 1 --engine sim -v", "--no-such-option"])
def test_a_standard_error_that_is_closed_or_full(shell, command, redirection):
    done = shell("", f"{command} {redirection}")
    assert (done.returncode, "Traceback" in done.stdout) == (2, False)


def test_a_policy_that_prints_to_an_unread_pipe_gets_no_verdict(tmp_path):
    (tmp_path / "loud.py").write_text(
        "import devemu\nclass Loud(devemu.Policy):\n    def allocate(self, thread):\n        print('x')\n"
    )
    command = [sys.executable, "-m", "devemu", "explore", "--policy", "loud.py:Loud", "--cpus=4,5", "--schedulers=1"]
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as unread:
        done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=unread)
    assert (done.returncode, done.stdout) == (2, b"")


def test_a_closed_input_harms_nothing(shell):
    assert shell("", "wide --leaves 1 <&-").returncode == 0


def test_a_program_that_meets_a_limit_is_told_where(shell, tmp_path):
    (tmp_path / "many.py").write_text("\nfiles = [open(__file__) for _ in range(100)]\n")
    assert_refused(shell("ulimit -n 50", "exec many.py"), "`ulimit -n` (met at many.py:2)")


def test_a_programs_own_broken_pipe_is_its_own_fault(shell, tmp_path):
    (tmp_path / "own.py").write_text("import os\nr, w = os.pipe()\nos.close(r)\nos.write(w, b'x')\n")
    done = shell("", "exec own.py")
    assert (done.returncode, "BrokenPipeError" in done.stderr) == (1, True)


def test_a_search_that_meets_a_limit_inside_the_policy_gives_no_verdict():
    class Greedy(devemu.Policy):
        def allocate(self, thread):
            return len(bytearray(1 << 60))

    with pytest.raises(HostLimitError, match="out of memory"):
        devemu.explore(policy=Greedy, cpus=[[4, 5, 6]], schedulers=2)


@pytest.mark.parametrize("kind", ["endless", "sparse", "fifo"])
@pytest.mark.parametrize("command", ["exec big.py", "explore --policy big.py:Mine"])
def test_a_program_has_a_size_limit(shell, tmp_path, kind, command):
    path = tmp_path / "big.py"
    if kind == "endless":
        path.symlink_to("/dev/zero")
    elif kind == "fifo":
        os.mkfifo(path)
    else:
        with path.open("wb") as file:
            file.truncate(10 << 30)
    assert_refused(shell("ulimit -v 2000000", command), "limit of 16 MiB")


@pytest.mark.parametrize(
    "source",
    ["# coding: latin-1\nprint(ord('é'))\n".encode("latin-1"), "x = 'é'\r\nprint(ord(x))\r\n".encode("utf-8-sig")],
)
def test_a_program_is_decoded_as_python_would(tmp_path, source):
    (tmp_path / "program.py").write_bytes(source)
    assert cli("exec", tmp_path / "program.py").stdout == "233\n"
