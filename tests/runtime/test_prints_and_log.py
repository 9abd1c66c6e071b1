import struct
from pathlib import Path

import numpy as np
import pytest
from support import chain, failure, kinds, nothing

import devemu
from devemu.aicore.printer import _printf_records


def test_records_have_upstreams_layout():
    assert list(_printf_records("a=%d %f!", (-2, 1.5))) == [
        b"\x03\x08\x00" + struct.pack("<q", -2) + b"\x05\x00a=%d\x00\x00",
        b"\x02\x04\x00" + struct.pack("<f", 1.5) + b"\x04\x00 %f\x00\x00",
        b"\x01\x01\x00!\x02\x00!\x00\x00",
    ]


def test_printf_and_print_come_back_as_lines_of_their_core(device):
    def leaf():
        devemu.printf("%5d|%-3s|%.2f|%x|%c|%lu|%p|100%%\n", -7, "é", 0.125, 255, 65, -1, 4096)
        print("core", devemu.core_id())
        print("x" * 20_000, end="")

    for _ in range(2):  # upstream's reader would misread the second launch
        first, second, third = device.run(chain(leaf)).prints
        assert first.text == f"   -7|é  |0.12|ff|A|{2**64 - 1}|0x1000|100%"
        assert second == f"core-{second.core} core {second.core}"
        assert third.text == "x" * 20_000


def test_a_wrong_printf_is_the_leafs_error(device):
    assert "1 conversions but got 0" in str(failure(device, chain(lambda: devemu.printf("%d"))))


@pytest.mark.devemu(settings={"runtime.print_buffer": 256})
def test_overflow_drops_the_newest_and_draining_frees_nothing(device):
    graph, previous = devemu.Graph(), ()
    for number in range(20):
        previous = graph.add(devemu.printf, "%d\n", number, core="aic", after=previous)
    for _ in range(2):
        result = device.run(graph, block_dim=1)
        # 240 bytes of data, less 10 for the overflow record, at 17 + 9 a line.
        assert [line.text for line in result.prints] == list(map(str, range(9)))
        assert (kinds(result), result.findings[0].severity, result.ok) == (["print-overflow"], "warning", True)


@pytest.mark.devemu(settings={"runtime.core_print": False})
def test_printing_can_be_off(device):
    assert device.run(chain(lambda: print("lost"))).prints == []


def logged(boot, settings):
    device = boot(settings=settings)
    tensor = device.tensor(np.zeros((2, 3), np.float32))
    graph = devemu.Graph()
    graph.add(np.add, tensor, 5)
    return "\n".join(device.run(graph).log)


def test_a_healthy_round_logs_nothing_by_default(boot):
    assert logged(boot, {}) == ""


def test_dump_operation_logs_operands(boot):
    assert "add(float32[2, 3], 5)" in logged(boot, {"switches.dump_operation": True})


@pytest.mark.parametrize(("level", "expected"), [(0, [False, False]), (1, [True, False]), (2, [True, True])])
def test_mem_dump_level(boot, level, expected):
    log = logged(boot, {"switches.mem_dump_level": level, "runtime.log_level": "info"})
    assert ["#mem.summary: 512 bytes" in log, "#mem.alloc: 24 bytes" in log] == expected


@pytest.mark.parametrize(("forever", "addresses"), [(False, 1), (True, 3)])
def test_infinite_lifetime_never_reuses_gm(boot, forever, addresses):
    device = boot(settings={"switches.infinite_lifetime": forever, "switches.mem_dump_level": 2})
    for _ in range(3):
        device.tensor([1])
    assert len({record.rpartition(" at ")[2] for record in device.run(chain(nothing)).log}) == addresses


def test_tmp_log_writes_the_log_to_a_file(boot, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = boot(settings={"switches.tmp_log": True, "runtime.log_level": "info"}).run(chain(nothing))
    path = Path(result.notes[0].rpartition(" ")[2])
    assert path.parent == tmp_path
    assert path.read_text() == "\n".join(result.log) + "\n"
