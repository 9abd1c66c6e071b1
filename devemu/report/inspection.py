"""Live devices and their decoded shared memory, as text."""

from collections import defaultdict
from collections.abc import Iterator

from devemu.findings import harmless
from devemu.host.inspection import Facts
from devemu.profile.units import show_ids
from devemu.runtime import registers
from devemu.text import count, table

_PRINTS_SHOWN = 3


def device_list(devices: list[Facts]) -> str:
    if not devices:
        return "no live devices"
    keys = ("pid", "profile", "state", "round", "outstanding", "owner", "command")
    return harmless(table([keys, *([" ".join(str(each[key]).split())[:80] for key in keys] for each in devices)]))


def device_details(device: Facts) -> str:
    return harmless("\n".join(_sections(device)))


def _sections(device: Facts) -> Iterator[str]:
    yield f"device {device['pid']} of process {device['owner']}: {device['profile']}, policy {device['policy']}"
    yield (
        f"{device['state']}, round {device['round']}, {count(device['outstanding'], 'launch', 'launches')} "
        f"outstanding, device clock {device['device_seconds']:g} s"
    )
    if ring := device["ring"]:
        yield f"\nring: depth {ring['depth']}, finished {ring['finished']}, pending {ring['pending']}"
        if ring["slots"]:
            yield table([tuple(ring["slots"][0]), *(tuple(slot.values()) for slot in ring["slots"])])

    manager = dict(device["manager"])
    mask = manager.pop("cpumask") % (1 << 64)
    yield f"\ncpumask: {mask:#x} (CPUs {show_ids(bit for bit in range(64) if mask >> bit & 1)})"
    for title, cells in (("manager", manager), ("policy", device["policy_cells"])):
        if cells:
            yield f"{title}: " + ", ".join(f"{name} {value}" for name, value in cells.items())

    yield "\nthreads:"
    keys = ("name", "pid", "cpu", "index", "status", "activity")
    yield table([keys, *([thread[key] for key in keys] for thread in device["threads"])])

    alike = defaultdict(list)
    for core in device["cores"]:
        fast_path = None if core["fast_path"] is None else f"{core['fast_path']:#x}"
        row = core["kind"], _dispatch(core["dispatch"]), _finish(core["finish"]), fast_path, core["activity"]
        alike[row].append(core["id"])
    yield "\nregisters:"
    yield table(
        [
            ("cores", "kind", "dispatch", "finish", "fast path", "activity"),
            *((show_ids(ids), *row) for row, ids in alike.items()),
        ]
    )

    yield "\nprint buffers:" + ("" if any(core["prints"] for core in device["cores"]) else " empty")
    for core in device["cores"]:
        hidden = len(core["prints"]) - _PRINTS_SHOWN
        if hidden > 0:
            yield f"  core-{core['id']} ... {count(hidden, 'earlier line')}; --json shows all"
        yield from (f"  core-{core['id']} {line}" for line in core["prints"][-_PRINTS_SHOWN:])


def _dispatch(word: int) -> str:
    ticket = (word - 1) & registers.LOW_HALF
    return {registers.INIT: "INIT", registers.STOP: "STOP"}.get(ticket, f"leaf {ticket & registers.LEAF}")


def _finish(word: int) -> str:
    if word == registers.INIT:
        return "INIT"
    return f"{'FIN' if word & registers.FIN else 'ACK'} leaf {word & registers.LEAF}"
