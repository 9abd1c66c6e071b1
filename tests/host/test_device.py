import functools
import gc
import importlib
import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import Gate, alive, chain, failure, family, nothing, on_processes, wide

import devemu

FACTOR = 2


def scale(data):
    data *= FACTOR


def test_a_graph_sees_its_globals_as_they_are_at_each_launch(device, monkeypatch):
    data = device.tensor([1])
    graph = devemu.Graph()
    graph.add(scale, data)
    device.run(graph)
    monkeypatch.setitem(globals(), "FACTOR", 5)
    device.run(graph)
    graph.add(scale, data, after=graph.add_hub(after=devemu.Leaf(graph, 0)))
    device.run(graph)
    assert data.numpy() == [250]


def test_tensors_arrive_as_views_wherever_they_are(device):
    first, second, third = (device.tensor(np.zeros(2)) for _ in range(3))
    graph = devemu.Graph()
    graph.add(lambda: first.fill(1))
    graph.add(lambda parts: parts["out"][0].fill(2), {"out": [second]})
    graph.add(functools.partial(np.copyto, third), np.array([3.0, 4.0]))
    device.run(graph)
    assert [each.numpy().tolist() for each in (first, second, third)] == [[1, 1], [2, 2], [3, 4]]


@pytest.mark.parametrize("array", [np.float16(3), np.zeros((0, 3)), np.arange(12).reshape(3, 4).T, np.array([1j])])
def test_any_numeric_array_makes_a_tensor(device, array):
    tensor = device.tensor(array)
    graph = devemu.Graph()
    graph.add(scale, tensor)
    device.run(graph)
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
    assert np.array_equal(tensor, array * 2)


def test_a_write_to_a_host_array_fails_instead_of_vanishing(device):
    graph = devemu.Graph()
    graph.add(scale, np.ones(3))
    assert "pass a Device.tensor()" in failure(device, graph).findings[0].message


def test_a_users_module_travels_by_value_and_its_edits_with_it(device, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    out = device.tensor([0])
    for value in (1, 22):
        (tmp_path / "edited_helper.py").write_text(f"def answer():\n    return {value}\n")
        monkeypatch.delitem(sys.modules, "edited_helper", raising=False)
        importlib.invalidate_caches()
        helper = importlib.import_module("edited_helper")
        device.run(chain(lambda helper=helper: out.fill(helper.answer())))
        assert out.numpy() == [value]


def test_a_module_that_cannot_be_copied_is_imported_on_the_device(device, tmp_path, monkeypatch):
    (tmp_path / "locking_helper.py").write_text(
        "import threading\nLOCK = threading.Lock()\ndef fill(out):\n    with LOCK:\n        out[0] = 9\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    out, graph = device.tensor([0]), devemu.Graph()
    graph.add(importlib.import_module("locking_helper").fill, out)
    device.run(graph)
    assert out.numpy() == [9]


def test_a_script_needs_no_main_guard_and_no_close(tmp_path):
    (tmp_path / "script.py").write_text(
        "import devemu\nprint('once')\ndev = devemu.Device()\ndef leaf(): print('on a core')\n"
        "graph = devemu.Graph()\ngraph.add(leaf)\nprint(dev.run(graph).prints[0].text)\n"
    )
    done = subprocess.run([sys.executable, "-W", "error", "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "once\non a core\n", "")


def test_submitted_rounds_run_in_order_past_the_streams_depth(device):
    counter = device.tensor([0])

    def step(expected):
        assert counter[0] == expected
        counter[0] += 1

    submissions = [
        device.submit(chain(functools.partial(step, number)), block_dim=1 + number % 2) for number in range(70)
    ]
    assert [each.wait().round for each in reversed(submissions)] == list(range(70, 0, -1))


@on_processes
def test_a_device_outlives_the_thread_that_made_it_and_serves_several(boot):
    with ThreadPoolExecutor(1) as maker:
        device = maker.submit(boot).result()
    with ThreadPoolExecutor(3) as users:
        assert list(users.map(lambda leaves: device.run(wide(leaves)).leaves, range(12))) == list(range(12))


@on_processes
def test_closing_ends_every_process_and_keeps_tensors(boot):
    device = boot()
    tensor, processes = device.tensor([1, 2]), family(device.run(wide(1)))
    device.close()
    assert not alive(processes)
    assert tensor.numpy().tolist() == [1, 2]
    with pytest.raises(ValueError, match="closed"):
        device.run(wide(1))


def test_a_dropped_device_leaves_no_process_or_descriptor():
    gc.collect()
    descriptors = psutil.Process().num_fds()
    processes = family((device := devemu.Device()).run(wide(1)))
    del device
    gc.collect()
    assert not alive(processes)
    assert psutil.Process().num_fds() == descriptors


def test_leaving_the_block_waits_and_raises_an_unread_error():
    with pytest.raises(devemu.DeviceError, match="ZeroDivisionError"), devemu.Device() as device:
        device.submit(chain(lambda: 1 / 0))


@on_processes
@pytest.mark.slow
def test_many_rounds_touch_no_new_shared_memory(device):
    def touched(result):
        links = Path(f"/proc/{result.threads[0].pid}/fd").iterdir()
        return next(link for link in links if "memfd:devemu" in os.readlink(link)).stat().st_blocks

    def rounds(count):
        return [device.run(chain(lambda: print(word[0]))) for _ in range(count)][-1]

    word = device.tensor([1])
    before = touched(rounds(100))
    assert touched(rounds(200)) - before <= 108 * 8  # at most a first page in each core's print buffer


@pytest.mark.devemu(settings={"memory.gm": "1 MiB"})
def test_gm_is_exhausted_and_then_reused(device):
    tensors = [device.tensor(np.ones(1 << 18, np.uint8)) for _ in range(4)]
    with pytest.raises(ValueError, match=r"GM exhausted.*1 MiB"):
        device.tensor([1])
    tensors.clear()
    assert device.tensor(np.ones(1 << 20, np.uint8)).numpy().all()


@pytest.mark.devemu(settings={"memory.gm": "1 MiB"})
def test_tensors_never_overlap_and_their_holes_join_up_again(device):
    chance, held = random.Random(0), {}
    for number in range(2000):
        held[number] = device.tensor(np.full(chance.randrange(1, 900), number))
        if len(held) > 60:
            dropped = chance.choice(list(held))
            assert (held.pop(dropped).numpy() == dropped).all()
    held.clear()
    assert device.tensor(np.ones(1 << 20, np.uint8)).numpy().all()


@pytest.mark.parametrize("count", [1, 4096])
def test_dropped_tensors_give_their_memory_back_after_close(boot, count):
    def shared_kib():
        return int(Path("/proc/self/status").read_text().partition("RssShmem:")[2].split()[0])

    device = boot()
    kept, tensors = device.tensor([7]), [device.tensor(np.ones((32 << 20) // count, np.uint8)) for _ in range(count)]
    device.close()
    before = shared_kib()
    del tensors
    assert before - shared_kib() > 30 << 10
    assert kept.numpy() == [7]


def test_a_fork_that_drops_a_tensor_leaves_it_to_its_parent():
    script = (
        "import os, devemu\ndev = devemu.Device(engine='sim')\ntensor = dev.tensor([7])\n"
        "if not os.fork():\n    del tensor\n    os._exit(0)\nos.wait()\nprint(tensor.numpy())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[7]\n"


def test_gm_beyond_the_hosts_memory_is_refused(boot):
    size = psutil.virtual_memory().total + 1
    with pytest.raises(ValueError, match="GM exhausted"):
        boot(settings={"memory.gm": "1 TiB"}).tensor(np.broadcast_to(np.uint8(0), size))


def test_a_cycle_is_named(device):
    graph = devemu.Graph()
    first = graph.add(nothing, name="a", after=graph.add(nothing))
    graph.add_edge(graph.add(nothing, name="c", after=graph.add(nothing, name="b", after=first)), first)
    with pytest.raises(ValueError, match=r"cycle: leaf 1 \(a\) -> leaf 2 \(b\) -> leaf 3 \(c\) -> leaf 1 \(a\)"):
        device.run(graph)


def test_the_leaf_that_cannot_be_pickled_is_named(device):
    graph = wide(9)
    graph.add(print, threading.Lock())
    graph.add(nothing)
    with pytest.raises(TypeError, match=r"leaf 9 \(print\) cannot be pickled.*lock"):
        device.run(graph)
    assert device.run(wide(1)).round == 1


def test_a_tensor_of_another_device_is_refused(device, boot):
    graph = devemu.Graph()
    graph.add(scale, boot().tensor([1]))
    with pytest.raises(ValueError, match="belongs to another device"):
        device.run(graph)


@pytest.mark.devemu("dav2201")
def test_mix_groups_need_3510(device):
    graph = devemu.Graph()
    graph.mix(graph.add(nothing, core="aic"), graph.add(nothing))
    with pytest.raises(ValueError, match="need arch 3510"):
        device.run(graph)


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (lambda dev: dev.run(wide(1), block_dim=0), ValueError, "from 1 to 36"),
        (lambda dev: dev.run(wide(1), block_dim=37), ValueError, "from 1 to 36"),
        (lambda dev: dev.run(wide(1), block_dim=2.0), TypeError, "whole number"),
        (lambda dev: dev.run(wide(1), cpus=[]), ValueError, "CPUs listed"),
        (lambda dev: dev.run(wide(1), cpus=[3], threads=2), ValueError, "listed for 2 threads"),
        (lambda dev: dev.run(wide(1), schedulers=6), ValueError, "max_schedulers"),
        (lambda dev: dev.run(nothing), TypeError, "expected a Graph"),
        (lambda dev: dev.tensor([object()]), TypeError, "numbers"),
        (lambda dev: devemu.Graph().add(3), TypeError, "function"),
        (lambda dev: devemu.Graph().add(lambda: (yield)), TypeError, "generator"),
        (lambda dev: dev.signal().set(2**70), ValueError, "value"),
        (lambda dev: devemu.Graph().add(nothing, core="gpu"), ValueError, "'aic' or 'aiv'"),
        (lambda dev: devemu.Graph().add(nothing, after=[0]), TypeError, "expected a leaf"),
        (lambda dev: devemu.Graph().add_hub(after=devemu.Graph().add_hub()), ValueError, "another graph"),
        (lambda dev: devemu.Device("dav9999"), ValueError, "unknown profile"),
        (lambda dev: devemu.Device(policy="die-quote"), ValueError, "did you mean die-quota"),
        (lambda dev: devemu.Device(timeout=0), ValueError, "above 0"),
        (lambda dev: devemu.Device(host_cpus=[9999]), ValueError, "may use"),
        (lambda dev: devemu.core_id(), RuntimeError, "leaf"),
    ],
)
def test_bad_arguments_are_refused(device, mistake, error, words):
    with pytest.raises(error, match=words):
        mistake(device)


def test_a_module_that_a_leaf_imports_is_read_again_after_an_edit(device, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    out = device.tensor([0])
    for value in (1, 22):
        (tmp_path / "late_helper.py").write_text(f"ANSWER = {value}\n")
        graph = devemu.Graph()
        graph.add(lambda: out.fill(importlib.import_module("late_helper").ANSWER), core="aic")
        device.run(graph, block_dim=1)
        assert out.numpy() == [value]


def test_polling_does_not_time_out_a_wait_for_the_hosts_signal(device):
    graph, signal = devemu.Graph(), device.signal()
    graph.add(nothing, after=graph.add_wait(signal))
    submission = device.submit(graph)
    assert not submission.done(0.3)
    signal.set()
    assert submission.wait().leaves == 2


@on_processes
def test_another_thread_can_close_a_device_that_is_being_waited_for(boot, tmp_path):
    device, gate = boot(), Gate(tmp_path)
    with ThreadPoolExecutor(1) as pool:
        waiter = pool.submit(device.run, chain(gate.leaf))
        with gate.reached():
            device.close()
        assert "closed" in str(waiter.exception())


def test_a_forked_child_is_refused_and_does_no_harm():
    script = (
        "import os, devemu\ndev = devemu.Device()\nif not os.fork():\n    dev.run(devemu.Graph())\n"
        "os.wait()\nprint(dev.run(devemu.Graph()).ok)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert "a forked child needs its own" in done.stderr
