import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"(?ms)^```{language}\n(.*?)^```")
    return [(page.name, block) for page in PAGES for block in pattern.findall(page.read_text())]


COMMANDS = [line for _, code in blocks("sh") for line in code.splitlines() if line.startswith("devemu ")]


@pytest.mark.parametrize("code", [pytest.param(code, id=page) for page, code in blocks("python")])
def test_a_python_example_runs(tmp_path, code):
    (tmp_path / "test_example.py").write_text(code)
    runner = ["-m", "pytest"] if "def test_" in code else []
    subprocess.run([sys.executable, *runner, "test_example.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_exits_as_shown(tmp_path, line):
    done = cli(*shlex.split(line, comments=True)[1:], cwd=tmp_path)
    assert done.returncode == int("# exit 1" in line), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings]
