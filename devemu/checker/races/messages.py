"""The words of the findings between cores."""

from devemu.aicore.addresses import DATA_BLOCK
from devemu.aicore.ffts import MOST_PENDING, FlagChannel
from devemu.aicore.flags import PipeID
from devemu.aicore.readings import Kept
from devemu.aicore.wording import call_name
from devemu.checker.knowledge import has_heard_from, knows
from devemu.checker.races.detection import Race, Seen
from devemu.checker.races.subjects import NamedSpan, Subjects
from devemu.checker.races.waits import Threat
from devemu.checker.sharing.link import MOST_BYTES
from devemu.frames import is_compiled, quote_lines, show_site
from devemu.machine.recording.footprints import ANSWERED, ATOMIC, STORE, WRITE
from devemu.text import count

_VERBS = {WRITE: "writes", STORE: "stores a scalar into", ANSWERED: "waits for a change in"}


class Describer:
    def __init__(self, subjects: Subjects, line_size: int) -> None:
        self._subjects = subjects
        self._line_size = line_size

    def unanswered(self, signal: Seen, channel: FlagChannel, waiters: int) -> str:
        wait = call_name("wait_flag_dev", signal.site) if is_compiled(signal.site) else "cross_core_wait_flag"
        what, fix = f"no core waits for cross-core flag {channel.flag}", f"pair each set with a {wait}"
        if waiters:
            what = f"cross-core flag {channel.flag} reaches {channel.receivers} cores, and is waited for on {waiters}"
            fix += " on each of them"
        who = self._subjects.name(signal.step.who)
        return f"{who} at {show_site(signal.site)}: {what}\n{quote_lines(signal.site)}\nFix: {fix}."

    def mixed_modes(self, one: Seen, other: Seen, flag: int) -> str:
        first, second = (seen.detail[0].mode for seen in (one, other))
        headline = (
            f"{self._subjects.name(other.step.who)} at {show_site(other.site)}: cross-core flag {flag} can be set in "
            f"modes {first} and {second} at once, so a wait for the one can take the other"
        )
        return f"{headline}\n{quote_lines(one.site, other.site)}\nFix: give each mode its own flag."

    def overflow(self, signal: Seen, wait: Seen, flag: int) -> str:
        sender, receiver = (self._subjects.name(seen.step.who) for seen in (signal, wait))
        headline = (
            f"{sender} at {show_site(signal.site)}: cross-core flag {flag} can be set {MOST_PENDING + 1} times "
            f"before {receiver} has waited for it once, and it holds {MOST_PENDING}"
        )
        fix = f"have the receiver answer with another flag, and wait for that at least once in {MOST_PENDING} sets"
        return f"{headline}\n{quote_lines(signal.site, wait.site)}\nFix: {fix}."

    def passed(self, wait: Seen, write: Seen) -> str:
        return (
            f"not checked in full: the write at {show_site(write.site)} can pass the value that ended the wait at "
            f"{show_site(wait.site)}, so that loop must accept later values too (>=, not ==), and no result may "
            "depend on which it has read"
        )

    def race(self, race: Race) -> str:
        first, second, what = race.first, race.second, self._bytes(race)
        if race.kind == "false-sharing":
            headline = f"{self._act(second, f'the cache line of {what}')}, and {self._act(first, 'another part of it')}"
            why = "A line is written back whole, so one can erase the other.\n"
            why += f"Fix: keep different cores' scalars {self._line_size} bytes apart"
        elif race.writers_agree:
            headline = f"{self._act(second, what)}, and {self._act(first, 'the same values there')}, in no order"
            why = "That is harmless only while they agree, and while the next write there waits for both.\n"
            why += "Fix: let only one of the two store"
        elif race.lacks_dcci:
            headline = f"{self._act(second, what)}, after {self._act(first, 'them')}"
            side, when = ("writer", "after") if race.lacks_dcci is first else ("reader", "before")
            why = f"The {side}'s scalar cache can still hold that line.\n"
            why += f"Fix: call {call_name('dcci', race.lacks_dcci.site)} on it {when} line {race.lacks_dcci.site[1]}"
            why += ", ahead of the barrier or flag" if side == "writer" else ", after the barrier or flag"
        elif second.detail is Threat.UNDOES_IT:
            headline = f"{self._act(second, what)}, and {self._act(first, 'them')}, in no order"
            why = "That write takes the awaited value back, so the wait can miss it and never end.\n"
            why += "Fix: let the value only grow, or have the writer wait for an answer first"
        elif second.detail is Threat.OVERSHOOTS_IT:
            headline = f"{self._act(second, what)}, and {self._act(first, 'them')}, in no order"
            why = "That write moves on to a value that the loop refuses, so the wait can miss its own and never end.\n"
            why += "Fix: accept later values too (>=, not ==), or have the writer wait for an answer first"
        elif isinstance(second.detail, Kept):
            headline = f"{self._act(second, what)}, and {self._act(first, 'them')}, in no order"
            why = f"The wait can end on either value, and {show_site(second.detail.site)} keeps the one that it got.\n"
            why += "Fix: keep the value that was waited for, or have the writer wait for an answer first"
        elif second.detail is Threat.ENDS_IT:
            headline = f"{self._act(second, what)}, and goes on before {self._act(first, 'them')}"
            why = (
                "That write could have ended the wait in place of another, so the wait tells nothing of who is done.\n"
            )
            why += "Fix: wait for all of the writes, or give each writer a word of its own"
        elif race.is_overwrite and second.step.kind < WRITE and not self._wait_on_another_pipe(first, second):
            headline = f"{self._act(second, what)}, and {self._act(first, 'them')}, in no order (write after read)"
            pipe = f", that waits for {PipeID(second.step.pipe).name}" if second.step.pipe else ""
            why = f"Nothing keeps a later pass through line {first.site[1]} from overwriting what is being read.\n"
            why += f"Fix: after line {second.site[1]} put a barrier, or an answer to the writer{pipe}"
        else:
            hazard = "write after write" if second.step.kind >= WRITE else self._read_and_write(first, second)
            headline = f"{self._act(second, what)}, and {self._act(first, 'them')}, in no order ({hazard})"
            why = self._fix(first, second)
        others = f"\n{count(len(race.involved), *self._subjects.noun)} are involved." if len(race.involved) > 2 else ""
        smaller, larger = sorted(each.step.size * each.step.rows for each in (first, second))
        if race.kind == "core-race" and smaller <= DATA_BLOCK and larger > MOST_BYTES and first.detail:
            others += f"\nIf this is a wait: devemu follows only polls and flags of up to {MOST_BYTES // 1024} KiB."
        return f"{headline}\n{quote_lines(first.site, second.site)}\n{why}.{others}"

    def _read_and_write(self, write: Seen, read: Seen) -> str:
        """Say which comes later in the program, if one core has waited for the other at all."""
        is_write_later = has_heard_from(write.knew, read.step.who) and not has_heard_from(read.knew, write.step.who)
        is_write_later |= self._subjects.is_meant_first(read.step.who, write.step.who)
        return "write after read" if is_write_later else "read after write"

    def _fix(self, first: Seen, second: Seen) -> str:
        order = self._subjects.fix(first.step.who, second.step.who)
        if first.step.kind == second.step.kind == ATOMIC:
            return f"Atomic writes commute only with their own kind.\nFix: use one kind, or {order}"
        if advice := self._wait_on_another_pipe(first, second):
            return advice
        fix = f"Fix: {order}"
        for earlier, later in ((first, second), (second, first)):
            if earlier.step.pipe and has_heard_from(later.knew, earlier.step.who):
                pipe, line = PipeID(earlier.step.pipe).name, earlier.site[1]
                return f"{fix}; one that is there must come after line {line}, and wait for {pipe}"
        return fix

    def _wait_on_another_pipe(self, first: Seen, second: Seen) -> str | None:
        for step, later in ((first.step, second), (second.step, first)):
            knew = later.core_knew or later.knew
            is_behind = knew is not later.knew and later.step.kind not in (STORE, ANSWERED)  # those are logged late
            if is_behind and knows(knew, step.who, step.pipe, step.visible, -1):
                pipe = PipeID(later.step.pipe).name
                return (
                    "On this chip a cross-core wait holds up only the pipe that it names.\n"
                    f"Fix: name {pipe} in the cross_core_wait_flag before line {later.site[1]}"
                )
        return None

    def _bytes(self, race: Race) -> str:
        def distance(span: NamedSpan) -> int:
            return max(0, span.start - race.start, race.start - span.start - span.size + 1)

        arguments = (span for seen in (race.second, race.first) for span in self._subjects.arguments(seen.step.who))
        nearest = min((*arguments, *self._subjects.tensors()), key=distance)
        return f"bytes {race.start - nearest.start}..{race.end - nearest.start} of {nearest.name}"

    def _act(self, seen: Seen, what: str) -> str:
        step = seen.step
        how = f" on {PipeID(step.pipe).name}" if step.pipe else ""
        if step.kind == ATOMIC:
            mode, dtype = seen.detail
            verb, how = "writes", f" by an atomic {mode.name.lower()} of {dtype}{how}"
        else:
            verb = _VERBS.get(step.kind, "reads")
        return f"{self._subjects.name(step.who)} {verb} {what}{how} at {show_site(seen.site)}"
