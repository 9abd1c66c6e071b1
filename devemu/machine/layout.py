"""The layout of the shared memory.

It opens with `Header`. After that come the regions that `Regions` places: register windows, print
buffers, journals, ledgers, the runtime's heap (programs and launch images) and GM. Addresses are byte offsets.
"""

from enum import IntEnum

import _devemu

from devemu.machine.actors import ACTORS, MAX_CORES
from devemu.machine.records import LINE, Atomic, Bytes, Many, One, Record, Word, Words, align
from devemu.profile.spec import MAX_MESSAGE_SLOTS, MAX_THREADS, Profile
from devemu.structures import dataclass

STREAM_DEPTH = 64
"""So many launches can be outstanding."""
POLICY_CELLS = 128
NATIVE_BYTES = 4 << 20
"""A policy in C++ can share so much memory."""
MAX_SCHEDULE = 1 << 14
TRACE_MESSAGE_SIZE = 112
"""Upstream's MAX_MSG_LEN."""
NOT_YET = -(1 << 31)
"""A thread's index or status before it has one."""


# What upstream's runtime shares.


class DeviceArgs(Record):
    nr_aic = Word()
    nr_aiv = Word()
    nr_valid_aic = Word()
    nr_aicpu = Word()
    sche_cpu_num = Word()
    max_aicpu_num = Word()
    arch = Word()
    ring = Word()


class DeviceProgram(Record):
    """Each launch shape has one of these. Its ring follows it."""

    args = One(DeviceArgs)
    ring_inited = Atomic()


class RingHead(Record):
    """The slots follow: each a DevStartArgs, then the task-control records, then the queues."""

    slot_size = Word()
    depth = Word()
    finished = Atomic()
    pending = Atomic()


class DevStartArgs(Record):
    sch_aicpu_num = Word()
    task_ctrl_index = Word()
    task_ctrl_pool = Word()
    task_queue_list = Word()
    thread_idx = Atomic()
    finished = Atomic()
    sync_flag = Atomic()
    serving = Atomic()
    """How many schedulers read their queue. A policy that drops some lowers it."""
    records_freed = Atomic()


class TaskControl(Record):
    task_id = Word()
    task = Word()
    is_last = Word()
    schedulers = Word()
    in_use = Atomic()
    dispatched = Atomic()
    runcnt = Atomic()
    free_cnt = Atomic()


class TaskQueue(Record):
    """The queue from ctrl to one scheduler. Its entries follow: addresses of TaskControl, or 0 to end the round."""

    head = Atomic()
    tail = Atomic()


class Route(IntEnum):
    """Where a ready leaf goes. The low bit of the first six is the core type."""

    AIV = 0
    AIC = 1
    AIV_DIE0 = 2
    AIC_DIE0 = 3
    AIV_DIE1 = 4
    AIC_DIE1 = 5
    AICPU = 6
    MIX = 7
    HUB = 8


class ReadyQueue(Record):
    entries = Word()
    capacity = Word()
    head = Word()
    lock = Atomic()
    length = Atomic()


class DeviceTask(Record):
    """A device task is a graph of leaves. The words that name arrays are offsets from this record."""

    leaves = Word()
    edges = Word()
    to_dispatch = Word()
    first_position = Word()
    """Leaf 0's position in the order of the whole graph."""
    routes = Word()
    details = Word()
    """Each leaf has its mix group, or its row in `awaited`."""
    predecessors = Word()
    successor_starts = Word()
    successors = Word()
    waiting = Word()
    """Workspace: predecessors that are still to finish."""
    groups = Word()
    members = Word()
    """Three per mix group, the AIC's first; -1 where there is none."""
    members_ready = Word()
    """Workspace, per mix group."""
    awaited = Word()
    """Two per AICPU leaf: the address of a signal and the value to reach."""
    indices = Word()
    """Each leaf has its index in the user's graph."""
    calls = Word()
    """An address, unlike the others: the pickled functions and arguments."""
    calls_size = Word()
    next = Word()
    news = Atomic()
    """Bumped whenever another scheduler should look at this task again."""
    queues = Many(ReadyQueue, Route.HUB)

    def outline(self) -> tuple[bytes, bytes, bytes]:
        """Return all that says where its arrays are, and how long."""
        words = self.memory.bytes[self.address : self.address_of("calls")]
        return bytes(words), bytes(self.queues.words("entries")), bytes(self.queues.words("capacity"))


class Mailbox(Record):
    hello = Atomic()
    task = Atomic()
    goodbye = Atomic()
    task_id = Atomic()
    registers = Word()
    """The core's register window, from the handshake until GOODBYE."""


class IdleFlags(Record):
    aiv = Atomic()
    aic = Atomic()


class Manager(Record):
    """The state of upstream's DynMachineManager. It belongs to the device, and outlives rounds and programs."""

    cpumask = Atomic()
    exit_count = Atomic()
    sim_cpu_id = Atomic()
    init_ctrl = Atomic()
    init_sche = Atomic()
    already_reset = Atomic()
    ctrl_rounds = Atomic()
    """Rounds that ctrl has started, less those that schedulers have released."""
    handlers_restored = Word()
    """Whether the signal handler has put the original ones back, in a process that has outlived that."""
    idle = Many(IdleFlags, MAX_THREADS)
    policy = Bytes(POLICY_CELLS * LINE)
    native = Bytes(NATIVE_BYTES // 8 * LINE)
    """A cell for each word of a policy in C++."""


# What the cores share among themselves.

FLAG_IDS = 16
FLAG_MODES = 3


class CoreFlags(Record):
    """The counts of a core's cross-core flags only grow."""

    signalled = Words(FLAG_MODES * FLAG_IDS)
    consumed = Words(FLAG_IDS)
    news = Atomic()
    """Bumped when a signal for this core completes."""


class MessageRing(Record):
    """The messages from a vector core to its cube core. A reply replaces its request."""

    requested = Atomic()
    answered = Atomic()
    slots = Words(MAX_MESSAGE_SLOTS)


class Ffts(Record):
    """The control area of the hardware's sync unit."""

    cores = Many(CoreFlags, MAX_CORES)


# What the driver and the hardware would keep.


class RunMode(IntEnum):
    CTRL = 1
    SCHE = 2


class ThreadReport(Record):
    cpu = Word()
    delay = Word()
    """How late the OS starts it."""
    index = Word()
    status = Word()
    masked = Word()
    """The error that the finish count overwrote, if any."""
    schedulers = Word()
    """How many it took there to be."""
    told = Word()
    """The number of schedulers that it last told ctrl, if that was in time."""
    releases = Word()
    """How often it released the ring slot."""
    leaves = Word()
    """Hub and AICPU leaves that it completed."""


class CoreReport(Record):
    leaves = Word()
    owner = Word()
    """The scheduler thread that shook its hand."""
    last_word = Word()
    block = Word()
    """The one that it runs or ran last, in a direct launch."""


class Launch(Record):
    """DeviceKernelArgs for a round's three launches, or for one direct launch, and what they report."""

    serial = Word()
    round = Word()
    """Rounds count from 1. A direct launch has 0."""
    program = Word()
    image = Word()
    sche_run_mode = Word()
    ctrl_block_num = Word()
    aic = Word()
    aiv = Word()
    thread_count = Word()
    started_at = Word()
    """It is on the device clock."""
    finished_at = Word()
    """It is on the host's clock."""
    trace = Word()
    """Its address, or 0; see trace.py."""
    trace_spans = Word()
    trace_lines = Word()
    lost_footprints = Word()
    schedule_length = Word()
    streams_left = Atomic()
    is_under_way = Atomic()
    """It is cleared after the last stream has ended. The host waits on this, and so is woken only once."""
    cores_through = Atomic()
    turn = Atomic()
    schedule = Bytes(MAX_SCHEDULE)
    """The text of the schedule that is being replayed, if any."""
    ctrl = One(ThreadReport)
    threads = Many(ThreadReport, MAX_THREADS)
    cores = Many(CoreReport, MAX_CORES)


class Stream(Record):
    submitted = Word()
    completed = Word()
    serials = Words(STREAM_DEPTH)
    outstanding = Atomic()
    running = Atomic()


class ActorState(Record):
    waits_for = Word()
    deadline = Word()
    serial = Word()
    """The serial of the launch that it is in, or 0."""
    served = Word()
    """The serial of the last launch that it has been through, for a process that takes the place of another."""
    host_cpu = Word()
    """Where its process is pinned, on the process engine."""
    printed = Word()
    """A core's print buffer has been drained to here."""
    start = Atomic()
    trace_message = Bytes(TRACE_MESSAGE_SIZE)
    """What an AICPU thread has left for a failure's report, padded with zeros."""
    wait_note = Bytes(1024)
    """A kernel's or policy's own words for its wait, should that never end."""

    def note_wait(self, words: str, site: str) -> None:
        text = f"{words}\0{site}".encode(errors="replace")[: len(self.wait_note) - 2] + b"\0\0"
        self.wait_note[: len(text)] = text

    def noted_wait(self) -> tuple[str, str]:
        """Return the words and the site."""
        words, site, _ = bytes(self.wait_note).decode(errors="replace").split("\0", 2)
        return words, site


class Trap(Record):
    """Mirrors `struct trap` in signals.c."""

    signal = Word()
    fault_address = Word()
    verdict = Word()


class ProcessState(Record):
    pid = Word()
    is_ready = Word()
    wants_replacing = Word()
    """It has ended between two launches, because leaves had changed it."""
    actor = Word()
    """The one that it ran last."""
    exit_code = Word()
    """Only the first process to end has one; the others are killed after it."""
    ended = Atomic()
    trap = One(Trap)


class Header(Record):
    board = Bytes(_devemu.BOARD_SIZE)
    label = Bytes(1 << 14)
    """JSON: what another process needs to decode this memory."""
    clock = Word()
    has_prints = Word()
    """Whether any core has printed since power-on. Until then, a scheduler need not look at their buffers."""
    first_failure = Atomic()
    """The serial of the earliest launch that has gone wrong, or 0."""
    signals_set = Atomic()
    atomic_unit = Atomic()
    gm_pollers = Atomic()
    gm_writes = Atomic()
    """Bumped after a core has written GM, for those that poll it."""
    manager = One(Manager)
    ffts = One(Ffts)
    messages = Many(MessageRing, MAX_CORES)
    ctrl_stream = One(Stream)
    sche_stream = One(Stream)
    core_stream = One(Stream)
    register_table = Words(MAX_CORES)
    """The register window of each physical id; 0 where it is harvested."""
    mailboxes = Many(Mailbox, MAX_CORES)
    actors = Many(ActorState, ACTORS)
    processes = Many(ProcessState, _devemu.MAX_PROCESSES)
    launches = Many(Launch, STREAM_DEPTH)

    def launch(self, serial: int) -> Launch:
        return self.launches[serial % STREAM_DEPTH]


REGISTER_WINDOW = 1 << 16
JOURNAL_SIZE = 1 << 27
LEDGER_SIZE = 1 << 28
STACK_DUMP_SIZE = 1 << 20
HEAP_SIZE = 1 << 35
MARKS_HEAD_SIZE = 1 << 26
REQUEST_SIZE = 1 << 14
_STAGING_SIZE = MAX_MESSAGE_SLOTS * REQUEST_SIZE + (1 << 23)


@dataclass(frozen=True)
class Regions:
    """Most of this is address space that is never touched."""

    registers: int
    prints: int
    staging: int
    """For each core: its matmul requests, and the result of one."""
    stack_dumps: int
    journals: int
    ledgers: int
    heap: int
    gm: int
    uninitialized: int
    """The marks of never-written data: a head, and then two bytes for each of GM and of the staging areas."""
    end: int

    @classmethod
    def of(cls, profile: Profile) -> "Regions":
        staging = _STAGING_SIZE * 3 * profile.cores.aic
        sizes = (
            Header.size,
            REGISTER_WINDOW * 3 * profile.cores.slots,
            align(profile.runtime.print_buffer, 8) * 3 * profile.cores.aic,
            staging,
            STACK_DUMP_SIZE * _devemu.MAX_PROCESSES,
            JOURNAL_SIZE * (STREAM_DEPTH + 1),
            LEDGER_SIZE * STREAM_DEPTH,
            HEAP_SIZE,
            profile.memory.gm,
            MARKS_HEAD_SIZE + 2 * (align(profile.memory.gm, 1 << 16) + align(staging, 1 << 16)),
        )
        ends = [0]
        for size in sizes:
            ends.append(align(ends[-1] + size, 1 << 16))
        return cls(*ends[1:])

    def staging_of(self, core: int) -> int:
        return self.staging + core * _STAGING_SIZE

    def ledger(self, serial: int) -> int:
        return self.ledgers + LEDGER_SIZE * (serial % STREAM_DEPTH)

    def journal(self, serial: int) -> int:
        """Serial 0 is the device's own, for what happens beside any launch."""
        return self.journals + JOURNAL_SIZE * (serial % STREAM_DEPTH if serial else STREAM_DEPTH)
