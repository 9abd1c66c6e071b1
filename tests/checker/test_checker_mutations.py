"""Each barrier, flag and queue step of the shipped kernels is removed in turn."""

import ast
import re
from functools import partial

import numpy as np
import pytest
from kernel_support import findings_of, load
from support import ROOT

from devemu.ops.exponential_tiler import exponential_tiling

pytestmark = pytest.mark.arithmetic

STEP = re.compile(
    r"(\w+\.)*(pipe_barrier|syncall|sync_all|set_flag|wait_flag|_order|hand_over|enque|deque|free_tensor)\("
)


def syncall(device, module):
    verdicts, flags = (np.zeros(4 * module.SLOT, np.int32) for _ in range(2))
    return device.launch(module.all_blocks_meet, device.ffts_address, verdicts, flags, 4, True, blocks=4)


def exponential(device, module):
    """Of a 16-bit type, and with several tiles on a core, so that every step is reached."""
    tiling = exponential_tiling(count=12 * 8 * 256, dtype="float16", sm_count=1)
    out, packed = np.zeros(tiling.data.numel, np.float16), np.frombuffer(tiling.to_bytes(), "<u8")
    return device.launch(module.exponential_kernel, out, packed, 4, blocks=tiling.block_dim)


def add(device, module, **constants):
    x, y, z = np.ones((3, 1024), np.float32)
    return device.launch(module.add, x, y, z, 1024, **constants)


KERNELS = {
    "devemu/workloads/syncall_kernel.py": syncall,
    "devemu/ops/exponential_kernel.py": exponential,
    "examples/add_with_flags.py": add,
    "examples/add_with_queues.py": partial(add, tile=256),
}
REDUNDANT = {
    # The barrier after a copy-out. What follows is syncall or the kernel's end, and both wait for the pipes anyway.
    "devemu/workloads/syncall_kernel.py": ["asc.copy_ubuf_to_gm(slot, staged, 0, 1, 1, 0, 0)"],
}
"""Steps whose removal breaks nothing, by the line before them."""


def mutants(source):
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr | ast.Assign) and STEP.match(ast.unparse(node.value)):
            rest = [*lines[: node.lineno - 1], " " * node.col_offset + "pass\n", *lines[node.end_lineno :]]
            yield node.lineno, "".join(rest)


@pytest.mark.devemu(profile="dav2201")
@pytest.mark.parametrize("path", KERNELS)
def test_every_removal_is_caught(device, tmp_path, path):
    def found(line, source):
        module = load(tmp_path / f"without_{line}.py", source)
        return findings_of(lambda: KERNELS[path](device, module))

    source = (
        (ROOT / path)
        .read_text()
        .replace("from asc", "from devemu.asc")
        .replace("\nimport asc", "\nfrom devemu import asc")
    )
    assert not found(0, source)
    caught = {line: bool(found(line, mutant)) for line, mutant in mutants(source)}
    assert len(caught) >= 4
    missed = [source.splitlines()[line - 2].strip() for line, is_caught in caught.items() if not is_caught]
    assert missed == REDUNDANT.get(path, [])
