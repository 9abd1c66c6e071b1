"""Profiles as YAML for people to edit: the starter, and what a platform file comes to."""

import json
import re
from collections.abc import Iterable

from devemu.profile.cann import SOURCES
from devemu.profile.keys import NOTATIONS
from devemu.profile.loading import resolve, resolve_named
from devemu.profile.sources import layers_of, read_file
from devemu.profile.spec import VERSION

_COMMENT_COLUMN = 36
_STARTER = {
    "cores.aic": "usable cube cores; each has two vector cores",
    "#cores.harvested": "register slots that have no core",
    "aicpu.cpus": "the ids that get threads: 3-8, [3, 4, 6-8] or 0x1f8",
    "aicpu.dies": "the chip as it is, with the OS's CPUs too",
    "aicpu.clusters": "",
    "#aicpu.smt": "pairs of ids that share a physical CPU",
    "#aicpu.harvested": "CPUs that are fused off",
    "#memory.gm": "",
    "#memory.ub": "",
    "#allocation.policy": "how threads get their index; try robust",
    "#allocation.cluster_bounds": "what the 2201 runtime takes for a cluster",
    "#launch.max_aicpu": "the 3510 runtime takes ids up to half of this for die 0",
    "#timeouts.allocation": "",
}
"""A key with # is written as a comment."""


def starter(name: str, base: str, written_as: str) -> str:
    """Write a commented profile that extends `base`, which the new file must name as `written_as`."""
    found = resolve_named(base)
    of_other_arch = "launch.max_aicpu" if found.checked().arch == 2201 else "allocation.cluster_bounds"
    rows = [
        (key, found.values[key.removeprefix("#")], note)
        for key, note in _STARTER.items()
        if key.removeprefix("#") != of_other_arch
    ]
    return "\n".join(
        [
            "# A chip for devemu. State only what differs from the profile that it extends.",
            "#   devemu profile validate FILE     finds mistakes",
            "#   devemu profile show FILE         draws the chip, and lists every key",
            "#   devemu explore --profile FILE    tells whether the runtime survives it",
            *_heading(written_as, name),
            *_sections(rows),
            "",
        ]
    )


def imported(path: str) -> str:
    """Write a platform file as a profile that states what differs from its base, and what is assumed."""
    layer = read_file(path, is_platform_file=True)
    assert layer.extends
    base = layer.extends.value
    found, inherited = resolve([*layers_of(base), layer]), resolve_named(base).values
    profile = found.checked()
    rows = []
    for key in NOTATIONS:
        if key in SOURCES and key not in layer.values:
            rows.append((key, found.values[key], f"assumed: the file has no {SOURCES[key][1]}"))
        elif key in layer.values and layer.origins[key].remark == "assumed":
            reason = "the file gives only their number" if layer.origins[key].line else "the file has no ai_cpu_cnt"
            rows.append((key, found.values[key], f"assumed: {reason}" if key == "aicpu.cpus" else "assumed"))
        elif key in ("cores.aic", "cores.aiv") or (key in SOURCES and found.values[key] != inherited[key]):
            rows.append((key, found.values[key], ""))
    return "\n".join([*_heading(base, profile.name), *_sections(row for row in rows if row[0] != "name"), ""])


def _heading(base: str, name: str) -> list[str]:
    return [f"version: {VERSION}", f"extends: {_quoted(base)}", f"name: {_quoted(name)}"]


def _quoted(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z.][\w./-]*[\d_./-][\w./-]*", text)  # which no YAML reader takes for another type
    return text if is_plain else json.dumps(text, ensure_ascii=False)


def _sections(rows: Iterable[tuple[str, object, str]]) -> list[str]:
    lines, current = [], None
    for marked, value, note in rows:
        key = marked.removeprefix("#")
        section, _, name = key.partition(".")
        if section != current:
            lines.append(f"{section}:")
            current = section
        comment = "# " if marked.startswith("#") else ""
        line = f"  {comment}{name}: {NOTATIONS[key].show(value)}"
        lines.append(f"{line:{_COMMENT_COLUMN - 2}}  # {note}" if note else line)
    return lines
