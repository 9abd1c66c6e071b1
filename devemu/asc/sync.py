"""Ordering: between a core's pipes, between its cache and GM, and between cores."""

import operator
from collections.abc import Callable
from functools import partial

from devemu.aicore.block import this_block
from devemu.aicore.ffts import LAST_USER_FLAG, Mode, SyncCoreType
from devemu.aicore.pipes import PipeID
from devemu.aicore.rules import within
from devemu.aicore.storage import BLOCK, Space
from devemu.asc.copies import data_copy
from devemu.asc.dtypes import int32
from devemu.asc.enums import PIPES_OF, CacheLine, DcciDst, HardEvent
from devemu.asc.system import get_block_idx
from devemu.asc.tensors import BaseTensor, GlobalAddress, GlobalTensor, LocalTensor
from devemu.machine.waits import Wait

_SLOT = BLOCK // 4


def set_flag(event: HardEvent, event_id: int = 0) -> None:
    source, target = PIPES_OF[event]
    this_block().pipes.set_flag(source, target, event_id)


def wait_flag(event: HardEvent, event_id: int = 0) -> None:
    source, target = PIPES_OF[event]
    this_block().pipes.wait_flag(source, target, event_id)


def pipe_barrier(pipe: PipeID) -> None:
    this_block().pipes.barrier(PipeID(pipe))


def dcci(dst: BaseTensor | GlobalAddress, scope: CacheLine = CacheLine.SINGLE_CACHE_LINE) -> None:
    """Write back and drop the data cache's line at `dst`, or all of its lines."""
    if not isinstance(dst, BaseTensor | GlobalAddress) or dst._pointer.space is not Space.GM:
        raise TypeError("the data cache holds only GM: dcci needs a GlobalTensor or a GlobalAddress")
    whole = CacheLine(scope) is CacheLine.ENTIRE_DATA_CACHE
    this_block().cache.clean_and_invalidate(None if whole else dst._pointer.address)


def data_cache_clean_and_invalid(
    entire_type: CacheLine, dcci_dst: DcciDst | GlobalTensor | None = None, dst: GlobalTensor | None = None
) -> None:
    target = dcci_dst if dst is None else dst
    if not isinstance(target, BaseTensor):
        raise TypeError("data_cache_clean_and_invalid needs a tensor as dst")
    dcci(target, entire_type)


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Mode 0 signals all cores of this kind, 1 this cluster's vector cores, and 2 the cluster's other kind."""
    block = this_block()
    flag, mode = within("the flag id", flag_id, 0, LAST_USER_FLAG), Mode(within("the mode", mode_id, 0, 2))
    block.pipes.issue(PipeID(pipe), partial(block.cross_core.signal, mode, flag))


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID = PipeID.PIPE_S) -> None:
    """Stalls the whole core. As on 2201, a flag is one counter whatever the mode and the pipe."""
    this_block().cross_core.wait(within("the flag id", flag_id, 0, LAST_USER_FLAG))


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """The hard barrier, or with workspaces the soft one: 32 bytes a core, in zeroed GM and in UB."""
    if isinstance(gm_workspace, bool):
        return sync_all(is_aiv_only=gm_workspace)
    block = this_block()
    block.pipes.drain()
    if gm_workspace is None:
        block.cross_core.sync_all(SyncCoreType.AIVOnly if is_aiv_only else SyncCoreType.Mix)
    elif ub_workspace is None or gm_workspace.dtype != int32 or ub_workspace.dtype != int32:
        raise TypeError("the soft sync_all needs two int32 workspaces, one in GM and one in UB")
    elif block.core.kind == "aiv":
        cores, own = used_cores or block.count * block.sub_blocks, get_block_idx() * _SLOT
        data_copy(ub_workspace, gm_workspace[own], _SLOT)
        generation = ub_workspace.get_value(0) + 1
        ub_workspace.set_value(0, generation)
        data_copy(gm_workspace[own], ub_workspace, _SLOT)
        counts = gm_workspace._elements(cores * _SLOT, alignment=4)[::_SLOT]
        _await_gm(lambda: counts.min() >= generation, cores)
        data_copy(ub_workspace, gm_workspace, cores * _SLOT)
    return None


def _await_gm(holds: Callable[[], object], members: int) -> None:
    core = this_block().core
    core.wait_until(
        lambda _: holds(), core.header.gm_writes, why=Wait.SYNCALL, plight=f"all {members} members of a soft barrier"
    )


def set_ffts_base_addr(address: int | GlobalAddress) -> None:
    """Tell the core where the sync unit's control area is. The host has that as `Device.ffts_address`."""
    this_block().ffts_base = operator.index(address)


def syncall(
    members: SyncCoreType = SyncCoreType.AIVOnly, workspace: GlobalAddress | None = None, used_cores: int = 0
) -> None:
    """PTO's SYNCALL: hard, or soft on one counter in a zeroed 64-byte `workspace`. It flushes no cache."""
    block, members = this_block(), SyncCoreType(members)
    core = block.core
    block.pipes.drain()
    if workspace is None:
        if core.profile.arch == 2201 and block.ffts_base != core.header.ffts.address:
            core.hang(Wait.SYNCALL, "the sync unit: first call set_ffts_base_addr with Device.ffts_address")
        block.cross_core.sync_all(members)
        return
    if members is (SyncCoreType.AIVOnly if core.kind == "aic" else SyncCoreType.AICOnly):
        return
    aics, aivs = (block.geometry.aics, block.geometry.aivs) if block.geometry else (1, 0)
    count = used_cores or block.count * max(1, (aivs, aics, aics + aivs)[members])
    block.storage.access(workspace._pointer, 8, 8)
    counter = core.header.memory.counters(workspace._pointer.address, 1)
    target = (counter.fetch_add(0, 1) // count + 1) * count
    core.announce_write()
    _await_gm(lambda: counter.load(0) >= target, count)


def send_message(word: int) -> None:
    """On a vector core of a mix kernel: put a request in the ring to its cube core."""
    this_block().messages.send(within("a message", word, -(2**63), 2**63 - 1))


def wait_reply() -> int:
    """Collect the reply to the oldest open request, which frees its slot."""
    return this_block().messages.await_reply()


def serve_message(sub_block: int, handler: Callable[[int], int | None]) -> None:
    """On the cube core: wait for that vector core's next request, and reply with `handler(request)`."""
    this_block().messages.serve(sub_block, handler)
