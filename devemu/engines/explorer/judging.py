"""What a launch's end state comes to, and the story of how it got there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from devemu.engines.explorer.harness import Step
from devemu.engines.explorer.model import Model, Seat, State, after
from devemu.engines.explorer.search import Trail
from devemu.machine.recording.events import Failed
from devemu.machine.steps import MODIFY
from devemu.profile.spec import Profile
from devemu.profile.units import show_duration, show_ids
from devemu.runtime.division import die_role
from devemu.runtime.stepping import EXPIRES


def steps_at(model: Model, state: State) -> list[Step | None]:
    return [seat.node.step if seat.node else None for seat in map(model.seats.__getitem__, state[1:])]


def _schedulers(steps: list[Step | None]) -> list[Step]:
    return [step for step in steps if step and step.index is not None and 1 <= step.index <= step.schedulers]


def fault_at(model: Model, state: State) -> tuple[str, str] | None:
    """The kind of finding, and its headline."""
    harness, steps = model.automaton.harness, steps_at(model, state)
    for step in filter(None, steps):
        if isinstance(step.trouble, Failed):
            return step.trouble.kind, f"a thread {step.trouble.summary}\n{step.trouble.traceback}".rstrip()
        if step.trouble:
            return (
                "timeout",
                f"a thread timed out after {show_duration(step.trouble.limit)} waiting for {step.trouble.wait.text}",
            )
    working = _schedulers(steps)
    counts = {step.schedulers for step in working}
    if len(counts) > 1:
        return "disagreement", f"the schedulers disagree on their number: {show_ids(counts)}"
    owners = Counter(step.index or 0 for step in working)
    if shared := [index for index, count in owners.items() if count > 1]:
        return "duplicate-index", f"more than one thread took index {show_ids(shared)}"
    if any(step and step.index is None for step in steps):
        return "deadlock", "a thread waits for ever in allocation"
    if missing := set(range(1, max(counts, default=harness.shape.schedulers) + 1)) - set(owners):
        no_cpu = ", and the remaining threads never get a CPU" * (None in steps)
        return "missing-scheduler", f"no thread took index {show_ids(missing)}{no_cpu}"
    if any(not step or step.kind != "done" for step in steps):
        return "deadlock", "a thread waits for ever on its way out"
    if (releases := model.read(state[0], harness.released)) != 1:
        return "ring-release", f"the ring slot was released {releases} times"
    return None


def locality_at(model: Model, state: State) -> float:
    profile: Profile = model.automaton.harness.profile
    seats = [seat for seat in map(model.seats.__getitem__, state[1:]) if seat.node and _schedulers([seat.node.step])]
    placed = [(seat.node.step, seat.cpu or 0) for seat in seats if seat.node]
    if not profile.has_dies_and_mix_groups:
        return max(Counter(profile.aicpu.cluster_of(cpu) for _, cpu in placed).values()) / len(placed)
    roles = [(die_role(profile, step.schedulers, step.index or 0), cpu) for step, cpu in placed]
    return sum(die in (None, profile.aicpu.die_of(cpu)) for die, cpu in roles) / len(placed)


@dataclass(frozen=True)
class Story:
    """One round, as a replay needs it and as a person reads it."""

    cpus: tuple[int | None, ...]
    """None for a thread that never got one."""
    schedule: bytes
    lines: tuple[str, ...]


def tell(model: Model, trail: Trail) -> Story:
    state, schedule, lines = trail[0], bytearray(), []
    cpus = [model.seats[seat].cpu if model.seats[seat].node else None for seat in state[1:]]
    for following in trail[1:]:
        thread, reached, result = _move_between(model, state, following)
        seat = model.seats[state[1 + thread]]
        if seat.node is None:
            cpus[thread] = result
            lines.append(f"thread {thread} starts on CPU {result}")
        elif seat.node.step.kind not in ("cpu", "join", "barrier"):
            schedule.append(thread + EXPIRES * (seat.node.step.kind == "wait" and not result))
            if words := _in_words(model, state[0], seat, result):
                lines.append(f"thread {thread} (CPU {cpus[thread]}) {words}")
        now = model.seats[reached[1 + thread]].node
        if now and now.step.index is not None and (not seat.node or seat.node.step.index is None):
            lines.append(f"thread {thread} (CPU {cpus[thread]}) takes index {now.step.index}")
        state = reached
    return Story(tuple(cpus), bytes(schedule), (*lines, *_left_waiting(model, state, cpus)))


def _left_waiting(model: Model, state: State, cpus: list[int | None]) -> Iterator[str]:
    for thread, step in enumerate(steps_at(model, state)):
        if step and step.narrator and step.kind == "wait":
            words = [model.read(state[0], address) for address in step.addresses]
            yield f"thread {thread} (CPU {cpus[thread]}) waits for ever{step.narrator.blocked(words)}"


def _move_between(model: Model, state: State, following: State) -> tuple[int, State, int]:
    options = [
        (at - 1, after(state, at, move), move.result)
        for at in range(1, len(state))
        for move in model.moves_of(state[0], state[at])
    ]
    options += [(thread, reached, 0) for thread, reached in model.expiries(state)]
    alike = [each for each in options if (each[1][0], sorted(each[1][1:])) == (following[0], sorted(following[1:]))]
    return next((each for each in alike if each[1] == following), alike[0])


def _in_words(model: Model, memory: int, seat: Seat, result: int) -> str | None:
    """The steps that every thread takes on its way in are left out."""
    assert seat.node
    step, names = seat.node.step, model.automaton.harness.names
    if step.narrator:
        return step.narrator.taken([model.read(memory, address) for address in step.addresses], result)
    cells = {names.get(address, "?"): model.read(memory, address) for address in step.addresses}
    shown = ", ".join(
        f"{name} = {value:#x}" if "mask" in name else f"{name} = {value}" for name, value in cells.items()
    )
    if step.kind == "wait":
        if not result:
            return f"gives up after {show_duration(step.timeout)}, with {shown}"
        return None if shown.startswith("ring") else f"stops waiting, with {shown}"
    ((name, old),) = cells.items()
    new = MODIFY[step.kind](old, *step.operands)
    if name == "init_sche" or (new == old and step.kind == "store") or (name.startswith("ring") and new is None):
        return None
    if new is None:
        return f"reads {shown}" if step.kind == "load" else f"expects {step.operands[0]} but finds {shown}"
    return f"changes {name} from {old:#x} to {new:#x}" if "mask" in name else f"changes {name} from {old} to {new}"
