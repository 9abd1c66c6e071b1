"""TQue and TBuf: buffers, and the flags that hand them from pipe to pipe. They move no data."""

from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

from devemu.aicore.addresses import DATA_BLOCK, Extent, Pointer, Space
from devemu.aicore.block import this_block
from devemu.aicore.flags import PIPES_OF, HardEvent, event_name
from devemu.aicore.rules import RuleError
from devemu.aicore.table.ordering import QUEUE_EVENTS
from devemu.asc.dtypes import DataType, checked
from devemu.asc.enums import TPosition, space_of
from devemu.asc.scalars import as_int32
from devemu.asc.state import expect, hang
from devemu.asc.tensors import LocalTensor, ShapeInfo, buffer_of, view_of_buffer
from devemu.asc.unsupported import lacking_members
from devemu.frames import Site, users_site
from devemu.machine.waits import Wait
from devemu.structures import dataclass

# TQue(position) stands for TQueBind(source, target).
_PATHS = {
    TPosition.VECIN: (TPosition.GM, TPosition.VECIN),
    TPosition.VECOUT: (TPosition.VECOUT, TPosition.GM),
    TPosition.A1: (TPosition.GM, TPosition.A1),
    TPosition.B1: (TPosition.GM, TPosition.B1),
    TPosition.C1: (TPosition.GM, TPosition.C1),
    TPosition.A2: (TPosition.A1, TPosition.A2),
    TPosition.B2: (TPosition.B1, TPosition.B2),
    TPosition.C2: (TPosition.C1, TPosition.C2),
    TPosition.CO1: (TPosition.CO1, TPosition.CO2),
}
_IN_GM = (TPosition.GM, TPosition.CO2)
_OPPOSITES = {event: HardEvent[event_name(*reversed(PIPES_OF[event]))] for event in QUEUE_EVENTS.values()}


def _event_between(source: TPosition, target: TPosition) -> HardEvent | None:
    spaces = [Space.GM if each in _IN_GM else space_of(each) for each in (source, target)]
    event = QUEUE_EVENTS.get((spaces[0], spaces[1]))
    if event is None:
        path = f"from {TPosition(source).name} to {TPosition(target).name}"
        this_block().reporter.complain("unsupported", f"no queue leads {path}")
    return event


class State(Enum):
    FREE = auto()
    OCCUPIED = auto()
    ENQUEUED = auto()
    DEQUEUED = auto()


_FREE, _OCCUPIED, _ENQUEUED, _DEQUEUED = State
"""An enum is slow to give out a member."""


@dataclass(eq=False)
class Buffer:
    position: TPosition
    address: int
    length: int
    made_at: Site
    state: State = State.FREE
    flag: tuple[HardEvent, int] | None = None
    """A flag that is set, and is to be waited for by its next user."""
    taken_at: Site | None = None
    user_tag: int = 0

    def __post_init__(self) -> None:
        name = f"the {self.position.name} buffer of line {self.made_at[1]}"
        self.lease = Extent(self.address, self.address + self.length, name)
        """What its tensors may touch, from one alloc_tensor to the next."""
        self.start = Pointer(space_of(self.position), self.address, self.lease)

    def renew_lease(self) -> None:
        old = self.lease
        self.lease = lease = Extent(old.start, old.stop, old.name)
        lease.key = old.key
        self.start = Pointer(self.start.space, self.address, lease)

    def tensor(self, dtype: DataType, offset: int, size: int) -> LocalTensor:
        """`offset` and `size` count bytes."""
        return view_of_buffer(self, dtype, self.position, self.start + offset, size)


class BufferOwner:
    """What `init_buffer` gives buffers to."""

    def __init__(self, position: TPosition) -> None:
        self._position = TPosition(position)
        self._own: list[Buffer] = []
        self._tpipe: Any = None

    def _attach(self, tpipe: Any, buffers: list[Buffer]) -> None:
        self._tpipe, self._own = tpipe, buffers

    @property
    def _buffers(self) -> list[Buffer]:
        if not self._own:
            raise RuleError("queue-misuse", f"this {type(self).__name__} has no buffer: call init_buffer first")
        return self._own


def position_of(owner: BufferOwner) -> TPosition:
    return owner._position


def buffers_of(owner: BufferOwner) -> list[Buffer]:
    return owner._own


def attach(owner: BufferOwner, tpipe: object, buffers: list[Buffer]) -> None:
    """Give it those buffers in place of its own, and the TPipe that its event ids come from."""
    owner._attach(tpipe, buffers)


class TBuf(BufferOwner):
    """Scratch space, with no synchronisation."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        super().__init__(pos)

    def get(
        self, dtype: DataType, len: int | Iterable[int] | None = None, shape: Iterable[int] | None = None
    ) -> LocalTensor:
        if isinstance(len, Iterable):
            return self.get(dtype, shape=len)
        buffer = self._leased()
        tensor = self.get_with_offset(len, 0, dtype) if len else buffer.tensor(checked(dtype), 0, buffer.length)
        if shape is not None:
            tensor.shape = tuple(shape)
            tensor.set_shape_info(ShapeInfo(tensor.shape))
        return tensor

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        return self.get(dtype)

    deque = alloc_tensor

    def enque(self, tensor: LocalTensor) -> None:
        """As in the library, this orders nothing."""
        self.free_tensor(tensor)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """The buffer stays this TBuf's."""
        if buffer_of(tensor) is not self._buffers[0]:
            raise RuleError("queue-misuse", "this tensor did not come from this TBuf")

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` is in elements and `buf_offset` in bytes."""
        size, buf_offset = int(size), int(buf_offset)
        buffer, end = self._leased(), buf_offset + size * checked(dtype).sizeof()
        if buf_offset % DATA_BLOCK:
            this_block().reporter.complain("misaligned", f"buf_offset {buf_offset} is not a multiple of {DATA_BLOCK}")
        expect(end <= buffer.length, f"bytes {buf_offset}..{end} of a TBuf of {buffer.length}", "out-of-bounds")
        return buffer.tensor(dtype, buf_offset, end - buf_offset)

    def _leased(self) -> Buffer:
        """After a reset of its pool the buffer is still there, for new tensors."""
        buffer = self._buffers[0]
        if buffer.lease.taken_away:
            buffer.renew_lease()
        return buffer


class TQueBind(BufferOwner):
    """`depth` is how many tensors may be enqueued at once. 0 selects the forms that work on a tensor in place."""

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        """`mask` asks for conversions that only other chips have."""
        super().__init__(src if dst in _IN_GM else dst)
        self._path = src, dst
        self._depth = depth
        self._queued: deque[Buffer] = deque()
        self._turn = 0
        self._forward: HardEvent | None = None
        self._reverse: HardEvent | None = None

    def _attach(self, tpipe: Any, buffers: list[Buffer]) -> None:
        super()._attach(tpipe, buffers)
        self._queued.clear()
        self._turn = 0
        if buffers:
            self._block = this_block()
            self._forward = _event_between(*self._path)
            self._reverse = None if self._forward is None else _OPPOSITES[self._forward]

    def alloc_tensor(self, dtype: DataType | LocalTensor | None = None, *, tensor: LocalTensor | None = None) -> Any:
        """Return a tensor of that type, or make the one that is given view the buffer."""
        wanted = self._type_or_tensor("alloc_tensor", dtype, tensor)
        if isinstance(wanted, DataType):
            return self._allocate(wanted, users_site(2))
        vars(wanted).update(vars(self._allocate(wanted.dtype, users_site(2))))
        return None

    def _allocate(self, dtype: DataType, site: Site) -> LocalTensor:
        buffers = self._own or self._buffers
        for _ in buffers:
            buffer, self._turn = buffers[self._turn], (self._turn + 1) % len(buffers)
            if buffer.state is _FREE:
                buffer.renew_lease()
                buffer.taken_at = site
                return self._take(buffer, _OCCUPIED, dtype, site)
        expect(False, f"alloc_tensor: all {len(buffers)} buffers are in use; is a free_tensor missing?")
        return hang(Wait.FREE_BUFFER, Wait.FREE_BUFFER.text)

    def enque(
        self, tensor: LocalTensor, src_user_pos: TPosition | None = None, dst_user_pos: TPosition | None = None
    ) -> None:
        """The two positions choose other pipes to order than the queue's own. Its deque must name the same."""
        buffer = self._buffer_of(tensor)
        if buffer.state is _FREE or buffer.state is _ENQUEUED:
            expect(False, f"enque of a tensor that is {buffer.state.name.lower()}")
        if self._depth and len(self._queued) >= self._depth and self._queued:
            expect(False, f"enque beyond the queue's depth of {self._depth}")
        site = users_site(2)
        event = self._forward if src_user_pos is dst_user_pos is None else self._event(src_user_pos, dst_user_pos)
        self._hand_on(buffer, _ENQUEUED, event, site)
        self._queued.append(buffer)
        if not self._block.compilation.insert_sync:
            buffer.lease.taken_away = "enque, and before deque", site

    def deque(
        self,
        dtype: DataType | LocalTensor | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        *,
        tensor: LocalTensor | None = None,
    ) -> Any:
        """Return the oldest tensor, with that type, or take back the one that is given."""
        wanted = self._type_or_tensor("deque", dtype, tensor)
        event = self._forward if src_user_pos is dst_user_pos is None else self._event(src_user_pos, dst_user_pos)
        if isinstance(wanted, DataType):
            buffer = self._queued[0] if self._queued else None
        else:
            buffer = self._buffer_of(wanted)
        if buffer is None or buffer not in self._queued:
            expect(False, "deque of a tensor that is not enqueued" if buffer else "deque from an empty queue")
            hang(Wait.PIPE_FLAG, "a tensor from an empty queue")
        if buffer.flag and event is not None and buffer.flag[0] is not event:
            headline = f"deque waits for {event.name}, but enque has set {buffer.flag[0].name}"
            this_block().reporter.complain("queue-misuse", f"{headline}\nFix: give both the same positions.")
        self._queued.remove(buffer)
        if isinstance(wanted, DataType):
            return self._take(buffer, _DEQUEUED, wanted, users_site(2))
        self._take(buffer, _DEQUEUED, wanted.dtype, users_site())
        return None

    def free_tensor(self, tensor: LocalTensor) -> None:
        buffer = self._buffer_of(tensor)
        if buffer.state is _FREE:
            expect(False, "free_tensor of a tensor that is free already")
        if buffer in self._queued:
            self._queued.remove(buffer)
        site = users_site(2)
        self._hand_on(buffer, _FREE, self._reverse, site)
        buffer.lease.taken_away = "free_tensor", site

    def free_all_event(self) -> None:
        """Consume the flags that free_tensor has left, and return their ids."""
        for buffer in self._own:
            if buffer.state is _FREE:
                self._await(buffer, users_site())

    def has_idle_buffer(self) -> bool:
        self._expect_depth("has_idle_buffer")
        return any(buffer.state is _FREE for buffer in self._buffers)

    def has_tensor_in_que(self) -> bool:
        self._expect_depth("has_tensor_in_que")
        return bool(self._queued)

    def get_tensor_count_in_que(self) -> int:
        self._expect_depth("get_tensor_count_in_que")
        return as_int32(len(self._queued))

    def vacant_in_que(self) -> bool:
        self._expect_depth("vacant_in_que")
        return len(self._queued) < max(self._depth, 1)

    def _type_or_tensor(
        self, name: str, dtype: DataType | LocalTensor | None, tensor: LocalTensor | None
    ) -> DataType | LocalTensor:
        if type(dtype) is DataType and self._depth:
            return dtype
        wanted = tensor if dtype is None else dtype
        if wanted is None:
            raise TypeError(f"{name} needs a dtype or a tensor")
        if isinstance(wanted, LocalTensor) and self._depth:
            this_block().reporter.complain("queue-misuse", f"{name} in place needs a depth of 0, not {self._depth}")
        if isinstance(wanted, LocalTensor):
            return wanted
        self._expect_depth(f"{name} with a dtype")
        return checked(wanted)

    def _expect_depth(self, call: str) -> None:
        if not self._depth:
            headline = f"{call} does not compile for a queue of depth 0, which works on tensors in place"
            this_block().reporter.warn("queue-misuse", f"{headline}\nFix: give the queue a depth of 1 or more.")

    def _event(self, source: TPosition | None, target: TPosition | None) -> HardEvent | None:
        if source is None or target is None:
            raise TypeError("src_user_pos and dst_user_pos go together")
        if any(each != TPosition.GM and space_of(each) is not Space.UB for each in (source, target)):
            this_block().reporter.complain("unsupported", "src_user_pos and dst_user_pos can only be in GM or UB")
        return _event_between(source, target)

    def _buffer_of(self, tensor: LocalTensor) -> Buffer:
        buffer: Buffer | None = buffer_of(tensor)
        if buffer is None or buffer not in (self._own or self._buffers):
            raise RuleError("queue-misuse", "this tensor did not come from this queue")
        return buffer

    def _take(self, buffer: Buffer, state: State, dtype: DataType, site: Site) -> LocalTensor:
        self._await(buffer, site)
        buffer.state, buffer.lease.taken_away = state, None
        return view_of_buffer(buffer, dtype, buffer.position, buffer.start, buffer.length)

    def _hand_on(self, buffer: Buffer, state: State, event: HardEvent | None, site: Site) -> None:
        if buffer.flag:
            self._await(buffer, site)
        buffer.state = state
        if event is not None:
            (source, target), number = PIPES_OF[event], self._tpipe.alloc_event_id(event)
            buffer.flag = event, number
            self._block.pipes.set_flag(source, target, number, site, True)

    def _await(self, buffer: Buffer, site: Site) -> None:
        if flag := buffer.flag:
            (source, target), buffer.flag = PIPES_OF[flag[0]], None
            self._block.pipes.wait_flag(source, target, flag[1], site)
            self._tpipe.release_event_id(flag[1], flag[0])


def is_yet_to_enque(queue: TQueBind, at: Pointer, event: str) -> bool:
    """Tell whether a pointer is into a buffer that is only allocated, and whose enque would set that flag."""
    if queue._forward is None or queue._forward.name != event:
        return False
    allocated = (each for each in queue._own if each.state is _OCCUPIED and each.start.space is at.space)
    return any(each.address <= at.address < each.address + each.length for each in allocated)


class TQue(TQueBind):
    init_buf_handle, init_start_buf_handle = lacking_members("TQue", "init_buf_handle", "init_start_buf_handle")

    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1, mask: int = 0) -> None:
        super().__init__(*_PATHS.get(pos, (pos, pos)), depth, mask)
