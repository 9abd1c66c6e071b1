"""Ordering: between a core's pipes, between its cache and GM, and between cores."""

import operator
from collections.abc import Callable
from typing import Any

from devemu.aicore.addresses import DATA_BLOCK, Space
from devemu.aicore.block import Block, this_block
from devemu.aicore.ffts import Mode, SyncCoreType
from devemu.aicore.flags import PIPES_OF, HardEvent, PipeID
from devemu.aicore.isa import special, sync
from devemu.aicore.rules import within
from devemu.aicore.table import TABLE
from devemu.aicore.table.ordering import FLAG_ID, BarrierRules, CacheRules, CrossCoreRules, PipeRules
from devemu.asc.dtypes import int32, uint64
from devemu.asc.enums import CacheLine, DcciDst, MemDsbT
from devemu.asc.repeating import repeatable
from devemu.asc.state import hang
from devemu.asc.system import get_block_idx
from devemu.asc.tensors import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor, elements_of, pointer_of
from devemu.frames import users_site
from devemu.machine.waits import Wait

_SLOT = DATA_BLOCK // 4


def _rules(block: Block, opcode: str) -> Any:
    return TABLE[opcode].rules[block.core.profile.follows]


def _is_skipped(block: Block, event: HardEvent) -> bool:
    """The library drops events of the other kind of core, so that both kinds can run the same source."""
    if block.compilation.insert_sync:
        return True
    if not block.limits.split_cores:
        return False
    rules: PipeRules = _rules(block, "set_flag")
    if event in rules.lacking:
        name = HardEvent(event).name
        block.reporter.complain("unsupported", f"no core has both pipes of {name}\nFix: use cross_core_set_flag.")
        return True
    return event in rules.skipped[block.core.kind]


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    block, (source, target) = this_block(), PIPES_OF[event]
    if _is_skipped(block, event):
        return
    if source is target:
        sync.pipe_barrier(block, source)
    else:
        block.pipes.set_flag(source, target, event_id, users_site(2))


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    block, (source, target) = this_block(), PIPES_OF[event]
    if _is_skipped(block, event):
        return
    if source is not target:
        block.pipes.wait_flag(source, target, event_id, users_site(2))
    elif event != HardEvent.V_V:
        sync.pipe_barrier(block, source)


@repeatable
def pipe_barrier(pipe: PipeID) -> None:
    block = this_block()
    rules: BarrierRules = _rules(block, "pipe_barrier")
    if not block.limits.split_cores or pipe not in rules.skipped.get(block.core.kind, ()):
        sync.pipe_barrier(block, PipeID(pipe))


def data_sync_barrier(arg0: MemDsbT) -> None:
    """Wait for the scalar unit's accesses, which are complete here as soon as they are made."""
    MemDsbT(arg0)


def dcci(dst: BaseTensor | GlobalAddress, scope: CacheLine = CacheLine.SINGLE_CACHE_LINE) -> None:
    """Write back and drop the data cache's line at `dst`, or all of its lines."""
    if not isinstance(dst, BaseTensor | GlobalAddress) or pointer_of(dst).space is not Space.GM:
        raise TypeError("the data cache holds only GM: dcci needs a GlobalTensor or a GlobalAddress")
    sync.dcci(this_block(), pointer_of(dst), CacheLine(scope) is CacheLine.ENTIRE_DATA_CACHE)


def data_cache_preload(src: GlobalTensor, cache_offset: int) -> None:
    """Hint at the line that lies so many bytes into src. From here on, the cache may hold it."""
    if not isinstance(src, GlobalTensor) or src.dtype != uint64:
        raise TypeError("data_cache_preload needs a GlobalTensor of uint64")
    sync.dc_preload(this_block(), pointer_of(src) + operator.index(cache_offset))


def data_cache_clean_and_invalid(
    entire_type: CacheLine,
    *args: GlobalTensor | DcciDst | None,
    dst: GlobalTensor | None = None,
    dcci_dst: DcciDst | None = None,
) -> None:
    """Take `dst` and `dcci_dst` in either order."""
    tensors = [each for each in (*args, dst) if isinstance(each, BaseTensor)]
    targets = [DcciDst(each) for each in (*args, dcci_dst) if each is not None and not isinstance(each, BaseTensor)]
    if len(tensors) != 1 or len(targets) > 1:
        raise TypeError("data_cache_clean_and_invalid needs a tensor as dst, and takes one DcciDst")
    block, target = this_block(), targets[0] if targets else DcciDst.CACHELINE_OUT
    rules: CacheRules = _rules(block, "dcci")
    if target.name not in rules.targets:
        block.reporter.complain("unsupported", f"architecture {block.core.profile.arch} has no {target.name}")
    if target is not DcciDst.CACHELINE_UB:
        dcci(tensors[0], entire_type)


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Mode 0 signals all cores of this kind, 1 this cluster's vector cores, and 2 the cluster's other kind."""
    block, pipe = this_block(), PipeID(pipe)
    flag, mode = _flag_and_mode(block, flag_id, mode_id)
    rules: CrossCoreRules = _rules(block, "ffts_cross_core_sync")
    if _is_other_kinds(block, rules, pipe):
        return
    if pipe in rules.lacking:
        fix = "name the pipe whose work the other cores wait for, such as PIPE_MTE3 or PIPE_FIX"
        block.reporter.complain("unsupported", f"{pipe.name} cannot set a cross-core flag\nFix: {fix}.")
    if pipe is PipeID.PIPE_ALL:
        block.pipes.drain()
        pipe = PipeID.PIPE_S
    sync.ffts_cross_core_sync(block, pipe, flag << 8 | mode << 4 | 1)


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """A flag is one counter whatever the mode. 2201 ignores the pipe too; 3510 holds up only that one."""
    block, pipe = this_block(), PipeID(pipe)
    flag, _ = _flag_and_mode(block, flag_id, mode_id)
    rules: CrossCoreRules = _rules(block, "ffts_cross_core_sync")
    if _is_other_kinds(block, rules, pipe):
        return
    if rules.waits_by_pipe and pipe is PipeID.PIPE_ALL:
        headline = f"the library of {block.core.profile.arch} drops a cross-core wait on PIPE_ALL"
        block.reporter.complain(
            "unsupported", f"{headline}\nFix: name the pipe that needs the data, or PIPE_S for all."
        )
    sync.wait_flag_dev(block, flag, pipe if rules.waits_by_pipe and pipe is not PipeID.PIPE_ALL else PipeID.PIPE_S)


def _is_other_kinds(block: Block, rules: CrossCoreRules, pipe: PipeID) -> bool:
    return block.limits.split_cores and pipe in rules.skipped.get(block.core.kind, ())


def _flag_and_mode(block: Block, flag_id: int, mode_id: int) -> tuple[int, int]:
    call, mode = block.call("ffts_cross_core_sync"), int(mode_id)
    rules: CrossCoreRules = _rules(block, "ffts_cross_core_sync")
    if mode not in rules.modes:
        block.reporter.complain("unsupported", f"architecture {call.arch} has no cross-core mode {mode}")
        mode = Mode.CLUSTER
    elif mode > Mode.CLUSTER:
        raise NotImplementedError(f"devemu does not implement cross-core flags in mode {mode}")
    return call.field(FLAG_ID, flag_id), mode


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """Meet at the hard barrier, or with workspaces at the soft one: 32 bytes a core, in zeroed GM and in UB."""
    if isinstance(gm_workspace, bool):
        return sync_all(is_aiv_only=gm_workspace)
    block = this_block()
    block.pipes.drain()
    if gm_workspace is None:
        if not is_aiv_only and block.geometry and not block.geometry.is_mix:
            headline = "sync_all with is_aiv_only=False waits for both kinds of core, so this kernel would hang"
            block.reporter.complain("unsupported", f"{headline}\nFix: leave it True, or use a MIX_AIC_1_* kernel type.")
        block.cross_core.sync_all(SyncCoreType.AIVOnly if is_aiv_only else SyncCoreType.Mix)
    elif ub_workspace is None or gm_workspace.dtype != int32 or ub_workspace.dtype != int32:
        raise TypeError("the soft sync_all needs two int32 workspaces, one in GM and one in UB")
    elif block.core.kind == "aiv":
        cores = block.count * block.sub_blocks
        if is_aiv_only and block.sub_blocks > 1:
            headline = "the soft sync_all gives both vector cores of a block one slot, so either can release the rest"
            block.reporter.warn("unsupported", f"{headline}\nFix: use the hard form, without workspaces.")
        if block.geometry and not 0 <= used_cores <= cores:
            block.reporter.complain("limit-exceeded", f"used_cores is {used_cores}, outside 0..{cores}")
            used_cores = cores
        _meet_in_gm(block, gm_workspace, ub_workspace, int(used_cores) or cores)
    return None


def _meet_in_gm(block: Block, gm_workspace: GlobalTensor, ub_workspace: LocalTensor, cores: int) -> None:
    """Each core counts its arrivals in its own slot. The library orders these accesses, so they are not checked."""
    counts, seen = elements_of(gm_workspace, cores * _SLOT, alignment=4), elements_of(ub_workspace, cores * _SLOT)
    own = elements_of(gm_workspace[get_block_idx() * _SLOT], 1, alignment=4)
    generation = int(own[0]) + 1
    channel = "soft barrier", pointer_of(gm_workspace).address, generation
    block.recorder.signal("soft_barrier", channel)
    own[0] = generation
    block.core.announce_write()
    _await_gm(lambda: counts[::_SLOT].min() >= generation, cores)
    seen[:] = counts
    block.recorder.waited("soft_barrier", channel)


def _await_gm(holds: Callable[[], object], members: int) -> None:
    block, note = this_block(), f"all {members} members of a soft barrier"
    writes = block.core.header.gm_writes
    block.core.wait_until(lambda _: holds(), writes, why=Wait.SYNCALL, note=note, site=block.front_end.site())


def set_ffts_base_addr(address: int | GlobalAddress) -> None:
    """Tell the core where the sync unit's control area is. The host has that as `Device.ffts_address`."""
    special.set_ffts_base_addr(this_block(), operator.index(address))


def syncall(
    members: SyncCoreType = SyncCoreType.AIVOnly, workspace: GlobalAddress | None = None, used_cores: int = 0
) -> None:
    """Meet as PTO's SYNCALL does: hard, or soft on one counter in a zeroed 64-byte `workspace`. It flushes no cache."""
    block, members = this_block(), SyncCoreType(members)
    core = block.core
    block.pipes.drain()
    if workspace is None:
        if block.limits.needs_ffts_base and block.registers.ffts_base != core.header.ffts.address:
            hang(Wait.SYNCALL, "the sync unit: first call set_ffts_base_addr with Device.ffts_address")
        block.cross_core.sync_all(members)
        return
    if members is (SyncCoreType.AIVOnly if core.kind == "aic" else SyncCoreType.AICOnly):
        return
    aics, aivs = (block.geometry.aics, block.geometry.aivs) if block.geometry else (1, 0)
    per_block = {SyncCoreType.AIVOnly: aivs, SyncCoreType.AICOnly: aics, SyncCoreType.Mix: aics + aivs}[members]
    count = int(used_cores) or block.count * max(1, per_block)
    block.storage.access(pointer_of(workspace), 8, 8)
    counter = core.header.memory.counters(pointer_of(workspace).address, 1)
    generation = counter.load(0) // count  # it cannot move on before this core has arrived
    channel = "soft barrier", pointer_of(workspace).address, generation
    block.recorder.signal("soft_barrier", channel)
    counter.fetch_add(0, 1)
    core.announce_write()
    _await_gm(lambda: counter.load(0) >= (generation + 1) * count, count)
    block.recorder.waited("soft_barrier", channel)


def send_message(word: int) -> None:
    """On a vector core of a mix kernel: put a request in the ring to its cube core."""
    this_block().messages.send(within("a message", word, -(2**63), 2**63 - 1))


def wait_reply() -> int:
    """Collect the reply to the oldest open request, which frees its slot."""
    return this_block().messages.await_reply()


def serve_message(sub_block: int, handler: Callable[[int], int | None]) -> None:
    """On the cube core: wait for that vector core's next request, and reply with `handler(request)`."""
    this_block().messages.serve(sub_block, handler)
