"""The `device` fixture. Nothing of the emulator is imported until a test asks for it."""

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from devemu.host.bench import Bench
    from devemu.host.device import Device

_LEASED = pytest.StashKey["Device"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("devemu").addoption(
        "--devemu-profile",
        action="append",
        default=[],
        metavar="NAME|PATH",
        help="the chip of the `device` fixture; repeat it to run each such test on each chip (default: dav3510)",
    )
    parser.getgroup("devemu").addoption(
        "--devemu-engine",
        action="append",
        default=[],
        choices=["process", "sim"],
        help="the engine of the `device` fixture; repeat it to run each such test on both (default: process)",
    )
    parser.getgroup("devemu").addoption(
        "--devemu-check",
        choices=["error", "warn", "off"],
        help="the kernel checker; warn reports and carries on (default: error)",
    )
    parser.getgroup("devemu").addoption(
        "--devemu-asc",
        action="store_true",
        help="serve `import asc` from devemu, and run tests for Backend.NPU as Backend.Model",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may import asc already."""
    if early_config.known_args_namespace.devemu_asc:
        from devemu.asc.serving import serve_asc

        serve_asc()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "devemu(profile, policy, cpus, block_dim, ...): how the `device` fixture is made, and its default launch",
    )
    if profiles := config.getoption("devemu_profile"):
        from devemu.profile.loading import load_profile

        try:
            for profile in profiles:
                load_profile(profile)
        except ValueError as error:
            raise pytest.UsageError(f"--devemu-profile: {error}") from None
    if config.getoption("devemu_asc") or config.getoption("devemu_check"):
        _configure_default_device(config)


def _configure_default_device(config: pytest.Config) -> None:
    """For `kernel[blocks](...)` in a test without the `device` fixture."""
    from devemu.asc.serving import serve_asc
    from devemu.host.default_device import default

    if config.getoption("devemu_asc"):
        serve_asc()
    default.imposed = next(iter(config.getoption("devemu_profile")), None)
    engine = next(iter(config.getoption("devemu_engine")), "process")
    default.options = {"check": config.getoption("devemu_check") or "error", "engine": engine}
    config.add_cleanup(default.close)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("devemu_asc"):
        from devemu.asc.runtime.config import Backend

        for item in items:
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            parameters.update({name: Backend.Model for name, value in parameters.items() if value is Backend.NPU})


def _marked(node: pytest.Item | pytest.Collector) -> dict[str, Any]:
    """The marks' keywords; the one nearest the test wins."""
    keywords: dict[str, Any] = {}
    for mark in reversed(list(node.iter_markers("devemu"))):
        keywords |= dict(mark.kwargs) | ({"profile": mark.args[0]} if mark.args else {})
    return keywords


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    for keyword in ("profile", "engine"):
        if f"_devemu_{keyword}" in metafunc.fixturenames:
            values = _marked(metafunc.definition).get(keyword, metafunc.config.getoption(f"devemu_{keyword}"))
            if isinstance(values, list | tuple) and values:
                metafunc.parametrize(f"_devemu_{keyword}", list(dict.fromkeys(values)), indirect=True, ids=str)


@pytest.fixture
def _devemu_profile(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", "dav3510")


@pytest.fixture
def _devemu_engine(request: pytest.FixtureRequest) -> Any:
    return getattr(request, "param", "process")


@pytest.fixture(scope="session")
def _devemu_bench() -> "Iterator[Bench]":
    from devemu.host.bench import Bench

    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw") or 0)
    bench = Bench(worker, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)))
    yield bench
    bench.close()


@pytest.fixture
def device(
    request: pytest.FixtureRequest, _devemu_bench: "Bench", _devemu_profile: Any, _devemu_engine: Any
) -> "Iterator[Device]":
    """A ready `devemu.Device`, as after power-on."""
    keywords = {"check": request.config.getoption("devemu_check") or "error"} | _marked(request.node)
    for keyword, value in (("profile", _devemu_profile), ("engine", _devemu_engine)):
        if isinstance(keywords.get(keyword, []), list | tuple):
            keywords[keyword] = value
    leased = request.node.stash[_LEASED] = _devemu_bench.lease(**keywords)
    yield leased
    del request.node.stash[_LEASED]
    _devemu_bench.take_back(leased)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _LEASED in item.stash:
        from devemu.findings import harmless

        results = item.stash[_LEASED]._recent_results()
        findings = [f"round {result.round}: {finding}" for result in results for finding in result.findings]
        prints = [line for result in results for line in result.prints][-50:]
        for title, lines in (("devemu findings", findings), ("devemu core prints", prints)):
            if lines:
                report.sections.append((title, harmless("\n".join(lines))))
    return report
