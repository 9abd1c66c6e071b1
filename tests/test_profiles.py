import pytest
from support import ROOT

from devemu.profile.loading import load_profile

CLEAN = (ROOT / "profiles" / "dav2201.yaml").read_text()


def load(tmp_path, content):
    path = tmp_path / "chip.yml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_profile(path)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("aic: 24", 'AIC: "024"'),
        CLEAN.replace("cpus: 2-7", "cpus: 0xfc"),
        CLEAN.replace("cpus: 2-7", "cpus: [7, 2-6]"),
        CLEAN.replace("192 KiB", "196608").replace("20 min", "1200s"),
    ],
    ids=range(7),
)
def test_other_spellings_give_the_same_profile(tmp_path, saved):
    assert load(tmp_path, saved) == load_profile("DAV2201")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "expected a profile's keys"),
        (CLEAN.replace("  aiv: 48", "  aiv: 47"), r"chip.yml:8: cores.aiv: expected twice"),
        (CLEAN.replace("  aiv: 48", "  aic: 48"), "already set on line 7"),
        (CLEAN.replace("  aiv: 48", "\taiv: 48"), "tabs"),
        (CLEAN.replace("ring_depth", "ring_dept"), "did you mean runtime.ring_depth"),
        (CLEAN.replace("aic: 24", "aic: 1000000"), "less than or equal to 128"),
        (CLEAN.replace("1 min", "1:30"), "a duration"),
        (CLEAN.replace("version: 1", "version: 2"), "version: expected 1"),
        (CLEAN.replace("name: dav2201", "name: !!python/object/apply:os.getpid []"), "name: expected a valid string"),
        ("a: &a [*a]", "nested more than"),
        ("[" * 5000, "nested more than|not valid"),
        ("#" * (1 << 21), "at most 1 MiB"),
        (b"\xff\x00\xfe", "not text"),
    ],
    ids=range(13),
)
def test_a_bad_profile_names_the_cause(tmp_path, content, words):
    with pytest.raises(ValueError, match=words):
        load(tmp_path, content)
