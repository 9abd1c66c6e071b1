"""A story has the source's own lines, names and values, whichever compiler has built it."""

import re
import shutil
from pathlib import Path

import pytest

import devemu

SOURCE = Path(__file__).with_name("stories.cpp")
LINES = list(enumerate(SOURCE.read_text().splitlines(), 1))


def wanted_in(scenario):
    marks = {found[1]: at for at, line in LINES if (found := re.search(r"// ([A-Z]+)$", line))}
    for at, line in LINES:
        if told := line.partition(f"// {scenario}> ")[2]:
            yield re.sub("|".join(marks), lambda mark: f"line {marks[mark[0]]}", told) + f" at line {at}"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("scenario", ["plain", "heap"])
def test_each_step_has_its_line_name_and_value(monkeypatch, compiler, scenario):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    monkeypatch.setenv("CXX", compiler)
    (finding,) = devemu.explore_scenarios(SOURCE, scenario).findings
    story = [re.sub(r"\S*stories\.cpp:", "line ", line) for line in finding.story]
    assert [line for line in wanted_in(scenario) if line not in story] == [], finding.in_full()
    assert [line for line in story if re.search("memory at|heap", line)] == []


def test_a_thread_may_allocate_more_than_its_own_heap_holds(tmp_path):
    (tmp_path / "large.cpp").write_text("""
        #include <devemu/scenario.hpp>
        #include <cstdlib>
        DEVEMU_SCENARIO(large) {
            scenario.thread("a", [] {
                auto *block = static_cast<volatile char *>(std::malloc(15 << 20));
                block[14 << 20] = 9;
                devemu::outcome({block[14 << 20]});
            });
        }""")
    (verdict,) = devemu.explore_scenarios(tmp_path / "large.cpp").scenarios
    assert (verdict.exhaustive, verdict.outcomes) == (True, [[9]])


HANDOVER = """
    #include <devemu/scenario.hpp>
    #include <atomic>
    DEVEMU_SCENARIO(slot) {
        static int slot = 1;
        static std::atomic<bool> is_free;
        scenario.thread("consumer", [] {
            FIRST
            SECOND
        });
        scenario.thread("producer", [] { while (!is_free) {} slot = 2; });
    }"""


def test_a_race_with_an_access_after_its_handover_says_to_move_that_and_then_passes(tmp_path):
    def findings(first, second):
        (tmp_path / "slot.cpp").write_text(HANDOVER.replace("FIRST", first).replace("SECOND", second))
        return devemu.explore_scenarios(tmp_path / "slot.cpp").findings

    free, read = "is_free = true;", "devemu::outcome({slot});"
    (race,) = findings(free, read)
    assert re.search(r"write of is_free at \S+:8 is meant to hand it over, move the read at \S+:9 before", race.message)
    assert not findings(read, free)
