"""TQue and TBuf: buffers, and the flags that hand them from pipe to pipe. They move no data."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from devemu.aicore.addresses import Extent, Pointer
from devemu.aicore.block import this_block
from devemu.aicore.flags import PIPES_OF, HardEvent
from devemu.aicore.rules import RuleError
from devemu.asc.dtypes import DataType, checked
from devemu.asc.enums import TPosition, space_of
from devemu.asc.state import expect, hang
from devemu.asc.tensors import LocalTensor, ShapeInfo, buffer_of, view_of_buffer
from devemu.asc.unsupported import missing_member
from devemu.frames import Site, users_site
from devemu.machine.waits import Wait

# The pipe that fills a buffer at each position, and the one that empties it.
_ENDS = {
    TPosition.VECIN: ("MTE2", "V"),
    TPosition.VECOUT: ("V", "MTE3"),
    TPosition.CO1: ("M", "FIX"),
    **dict.fromkeys((TPosition.A1, TPosition.B1, TPosition.C1), ("MTE2", "MTE1")),
    **dict.fromkeys((TPosition.A2, TPosition.B2, TPosition.C2), ("MTE1", "M")),
}


class State(Enum):
    FREE = auto()
    OCCUPIED = auto()
    ENQUEUED = auto()
    DEQUEUED = auto()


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
        self._name = f"the {self.position.name} buffer of line {self.made_at[1]}"
        self.lease = self.new_lease()
        """What its tensors may touch, from one alloc_tensor to the next."""

    def new_lease(self) -> Extent:
        return Extent(self.address, self.address + self.length, self._name)

    def tensor(self, dtype: DataType, offset: int = 0, size: int | None = None) -> LocalTensor:
        if isinstance(dtype, LocalTensor):
            raise NotImplementedError("devemu does not implement the in-place forms of alloc_tensor and deque")
        element = checked(dtype).sizeof()
        length = self.length - self.length % element if size is None else size * element
        pointer = Pointer(space_of(self.position), self.address + offset, self.lease)
        return view_of_buffer(self, dtype, self.position, pointer, length)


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

    def get(self, dtype: DataType, len: int | None = None, shape: Iterable[int] | None = None) -> LocalTensor:
        tensor = self.get_with_offset(len, 0, dtype) if len else self._buffers[0].tensor(dtype)
        if shape is not None:
            tensor.set_shape_info(ShapeInfo(shape))
        return tensor

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        return self.get(dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """The buffer stays this TBuf's."""
        if buffer_of(tensor) is not self._buffers[0]:
            raise RuleError("queue-misuse", "this tensor did not come from this TBuf")

    def get_with_offset(self, size: int, buf_offset: int, dtype: DataType) -> LocalTensor:
        """`size` is in elements and `buf_offset` in bytes."""
        size, buf_offset = int(size), int(buf_offset)
        buffer, end = self._buffers[0], buf_offset + size * dtype.sizeof()
        expect(end <= buffer.length, f"bytes {buf_offset}..{end} of a TBuf of {buffer.length}", "out-of-bounds")
        return buffer.tensor(dtype, buf_offset, size)


class TQueBind(BufferOwner):
    """`depth` is how many tensors may be enqueued at once."""

    def __init__(
        self, src: TPosition = TPosition.VECIN, dst: TPosition = TPosition.VECIN, depth: int = 0, mask: int = 0
    ) -> None:
        super().__init__(dst if src == TPosition.GM else src)
        self._depth = depth
        self._queued: deque[Buffer] = deque()
        self._turn = 0
        self._forward = self._reverse = None
        if self._position in _ENDS:
            producer, consumer = _ENDS[self._position]
            if (src, dst) == (TPosition.VECIN, TPosition.VECOUT):
                consumer = "MTE3"
            self._forward, self._reverse = HardEvent[f"{producer}_{consumer}"], HardEvent[f"{consumer}_{producer}"]

    def _attach(self, tpipe: Any, buffers: list[Buffer]) -> None:
        super()._attach(tpipe, buffers)
        self._queued.clear()
        self._turn = 0

    def alloc_tensor(self, dtype: DataType) -> LocalTensor:
        buffers = self._buffers
        for _ in buffers:
            buffer, self._turn = buffers[self._turn], (self._turn + 1) % len(buffers)
            if buffer.state is State.FREE:
                buffer.lease, buffer.taken_at = buffer.new_lease(), users_site()
                return self._take(buffer, State.OCCUPIED, dtype, buffer.taken_at)
        expect(False, f"alloc_tensor: all {len(buffers)} buffers are in use; is a free_tensor missing?")
        return hang(Wait.FREE_BUFFER, Wait.FREE_BUFFER.text)

    def enque(self, tensor: LocalTensor) -> None:
        buffer = self._buffer_of(tensor)
        if buffer.state not in (State.OCCUPIED, State.DEQUEUED):
            expect(False, f"enque of a tensor that is {buffer.state.name.lower()}")
        expect(self.vacant_in_que(), f"enque beyond the queue's depth of {self._depth}")
        site = users_site()
        self._hand_on(buffer, State.ENQUEUED, self._forward, site)
        self._queued.append(buffer)
        if not this_block().compilation.insert_sync:
            buffer.lease.taken_away = "enque, and before deque", site

    def deque(self, dtype: DataType) -> LocalTensor:
        if not self._queued:
            expect(False, "deque from an empty queue")
            hang(Wait.PIPE_FLAG, "a tensor from an empty queue")
        return self._take(self._queued.popleft(), State.DEQUEUED, dtype, users_site())

    def free_tensor(self, tensor: LocalTensor) -> None:
        buffer = self._buffer_of(tensor)
        expect(buffer.state is not State.FREE, "free_tensor of a tensor that is free already")
        if buffer in self._queued:
            self._queued.remove(buffer)
        site = users_site()
        self._hand_on(buffer, State.FREE, self._reverse, site)
        buffer.lease.taken_away = "free_tensor", site

    def free_all_event(self) -> None:
        """Consume the flags that free_tensor has left, and return their ids."""
        for buffer in self._own:
            if buffer.state is State.FREE:
                self._await(buffer, users_site())

    def has_idle_buffer(self) -> bool:
        return any(buffer.state is State.FREE for buffer in self._buffers)

    def has_tensor_in_que(self) -> bool:
        return bool(self._queued)

    def get_tensor_count_in_que(self) -> int:
        return len(self._queued)

    def vacant_in_que(self) -> bool:
        return len(self._queued) < max(self._depth, 1)

    def _buffer_of(self, tensor: LocalTensor) -> Buffer:
        buffer: Buffer | None = buffer_of(tensor)
        if buffer is None or buffer not in self._buffers:
            raise RuleError("queue-misuse", "this tensor did not come from this queue")
        return buffer

    def _take(self, buffer: Buffer, state: State, dtype: DataType, site: Site) -> LocalTensor:
        self._await(buffer, site)
        buffer.state, buffer.lease.taken_away = state, None
        return buffer.tensor(dtype)

    def _hand_on(self, buffer: Buffer, state: State, event: HardEvent | None, site: Site) -> None:
        self._await(buffer, site)
        buffer.state = state
        if event is not None:
            buffer.flag = event, self._tpipe.alloc_event_id(event)
            this_block().pipes.set_flag(*PIPES_OF[event], buffer.flag[1], site, by_queue=True)

    def _await(self, buffer: Buffer, site: Site) -> None:
        if buffer.flag:
            event, number = buffer.flag
            buffer.flag = None
            this_block().pipes.wait_flag(*PIPES_OF[event], number, site)
            self._tpipe.release_event_id(number, event)


class TQue(TQueBind):
    def __init__(self, pos: TPosition = TPosition.VECIN, depth: int = 1) -> None:
        super().__init__(pos, pos, depth)

    __getattr__ = missing_member
