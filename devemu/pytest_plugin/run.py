"""What the plugin keeps for the length of one pytest run, and the hooks that only such a run needs."""

from __future__ import annotations

import os
import signal
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import pytest

from devemu.findings import DeviceError, Finding, InputError, harmless
from devemu.host.default_device import default
from devemu.host.device import Device, current_devices, launcher_of
from devemu.host.results import Result
from devemu.pytest_plugin.artifacts import artifacts_of, write_artifacts
from devemu.pytest_plugin.choices import LAUNCH_KEYWORDS, Keywords, marked, shown, swept_values
from devemu.pytest_plugin.command import command_for
from devemu.pytest_plugin.evidence import Evidence
from devemu.pytest_plugin.options import Options
from devemu.pytest_plugin.pool import DEFAULTS, DevicePool, device_keywords
from devemu.pytest_plugin.sweeps import SHARED, Sweeps, folder_of, owner_of

if TYPE_CHECKING:
    from devemu.pytest_plugin.shapes import LaunchShape

_STATED = {name: DEFAULTS[name] for name in ("engine", "placement", "seed", "check")}
_LOANS = "_devemu_loans"


class Run:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._options = Options(config)
        self.sweeps = Sweeps(self._options, str(config.invocation_params.dir))
        self._added = os.environ.get("PYTEST_ADDOPTS", "")
        self._item: Any = None
        self._evidence = Evidence(self._options.artifacts is not None)
        self._failure = ""
        """How the running test has first failed."""
        self._raised: list[Finding] = []
        """The findings of that failure, if it is a DeviceError."""
        self._shared: dict[Device, Keywords] = {}
        self._watched: WeakSet[Device] = WeakSet()
        self._kept: dict[str, str] = {}
        """For each failed test: where its artifacts are, or why they are not."""
        self._prepare_default_device()

    @cached_property
    def _pool(self) -> DevicePool:
        pool = DevicePool(self._config)
        self._config.add_cleanup(pool.close)
        return pool

    def _prepare_default_device(self) -> None:
        """It serves `kernel[blocks](...)` in a test without the `device` fixture."""
        if self._config.getoption("devemu_asc"):
            from devemu.asc.serving import serve_asc

            serve_asc()
        keywords = self._options.completed(_firsts(self._options.keywords))
        profile = keywords.pop("profile", None)
        default.imposed = profile and os.fspath(profile)
        default.settings = keywords.pop("settings", {})
        default.options, default.on_use = keywords, self._use_default_device
        self._config.add_cleanup(default.restore)

    def _use_default_device(self, device: Device) -> None:
        self._watch(device)
        if self._evidence.keywords is None:
            self._evidence.begin(device, _STATED | default.options | {"settings": default.settings or None})
        if self._item and marked(self._item):
            self._evidence.add_warning("the devemu mark does not apply to a launch without the `device` fixture")
        if left_out := _left_out(self._options.keywords):
            self._evidence.add_warning(
                f"a launch without the `device` fixture runs {left_out}; ask for `device` in the test, or for all "
                "tests pass `-o usefixtures=devemu_device`, or run pytest once for each value"
            )

    def _watch(self, device: Device) -> None:
        self._watched.add(device)
        launcher = launcher_of(device)
        launcher.driver.on_result = lambda job, result: self._take(device, result)
        launcher.on_return = self._warn

    def _take(self, device: Device, result: Result) -> None:
        if self._evidence.keywords is None and device in self._shared:  # the test has asked for it as it ran
            self._evidence.begin(device, _STATED | self._shared[device])
        self._evidence.take(result)

    def _warn(self) -> None:
        __tracebackhide__ = True  # from pytest's reports
        self._evidence.warn()

    def lend(self, request: pytest.FixtureRequest) -> Iterator[Device]:
        __tracebackhide__ = True
        item = request.node
        if names := _shared_fixtures(item):
            request.getfixturevalue(_LOANS)
            yield request.getfixturevalue(names[0])
        else:
            with _blamed_on(item):
                keywords = self._unswept(self._keywords(item))
                device = self._pool.lease(keywords)
            with self._loan(device, keywords):
                yield device

    def lend_shared(self, request: pytest.FixtureRequest) -> Iterator[None]:
        """The narrowest is the test's own device, so it is lent last."""
        __tracebackhide__ = True
        item, names = request.node, _shared_fixtures(request.node)
        devices = [request.getfixturevalue(name) for name in names]
        for name, device in zip(names, devices, strict=True):
            if not launcher_of(device).is_open:
                raise InputError(f"an earlier test has closed {name}")
        with _blamed_on(item):
            self._refuse_another_device(item, names[0], devices[0])
            launch = {keyword: value for keyword, value in self._keywords(item).items() if keyword in LAUNCH_KEYWORDS}
        with ExitStack() as loans:
            for device in reversed(devices):
                loans.enter_context(self._loan(device, self._shared[device] | self._unswept(launch)))
            yield

    def share(self, request: pytest.FixtureRequest, choice: Keywords) -> Iterator[Device]:
        owner = request.node
        keywords = {
            name: value for name, value in (self.sweeps.asked(owner) | choice).items() if name not in LAUNCH_KEYWORDS
        }
        with _blamed_on(owner):
            keywords = self._unswept(self.sweeps.found(keywords, folder_of(owner)))
            device = self._pool.boot(keywords)
        with closing(device):
            self._watch(device)
            self._evidence.begin(device, _STATED | keywords)
            self._shared[device] = keywords
            yield device
            del self._shared[device]
            if launcher_of(device).is_open:  # a fixture may have submitted a launch as it ended
                device.synchronize()

    def shape(self, request: pytest.FixtureRequest) -> LaunchShape:
        with _blamed_on(request.node):
            return self._shape(request)

    def _shape(self, request: pytest.FixtureRequest) -> LaunchShape:
        from devemu.pytest_plugin.shapes import launch_shapes, refuse_stale

        item = request.node
        keywords = self._keywords(item)
        if not hasattr(request, "param"):
            launch_shapes(keywords)  # it raises what kept the test from being swept
            raise InputError("devemu_shape must be an argument of the test, or of one of its fixtures")
        shape: LaunchShape = request.param
        refuse_stale(shape, keywords)
        if keywords.get("faults") and not {"devemu_device", *SHARED}.intersection(item.fixturenames):
            raise InputError("an exploration injects no faults, and the test has no `device` for those of its mark")
        self._evidence.begin_shape(shape)
        return shape

    def _keywords(self, item: Any) -> Keywords:
        case = getattr(item, "callspec", None)
        keywords = self.sweeps.chosen(item, case, folder_of(item))
        for name, value in self.sweeps.overruled(item, case).items():
            self._evidence.add_warning(
                f"the test's id says {name} {shown(value)}, but a mark added later gives {shown(keywords[name])}"
            )
        shape = case.params.get("devemu_shape") if case else None
        return keywords | {"block_dim": shape.block_dim} if shape else keywords

    def _unswept(self, keywords: Keywords) -> Keywords:
        """A test that asks for its device only as it runs, or is one of unittest's, has no cases."""
        if left_out := _left_out(keywords):
            self._evidence.add_warning(
                f"this test cannot be swept, so it runs {left_out}; make its device an argument of a plain test, "
                "or run pytest once for each value"
            )
        return _firsts(keywords)

    def _refuse_another_device(self, item: Any, name: str, device: Device) -> None:
        made, asked = self._shared[device], self.sweeps.asked(item, getattr(item, "callspec", None))
        shared = self.sweeps.asked(owner_of(name, item))
        for keyword, value in device_keywords(asked).items():
            has = made.get(keyword, DEFAULTS[keyword])
            is_same = value is has if isinstance(value, type) else shown(value) == shown(has)
            if value != shared.get(keyword) and not is_same:
                where = "the module's pytestmark" if name == "devemu_module_device" else "an option"
                raise InputError(f"{name} is shared, so one test cannot ask for {keyword} {shown(value)}; use {where}")

    @contextmanager
    def _loan(self, device: Device, keywords: Keywords) -> Iterator[None]:
        __tracebackhide__ = True
        launcher = launcher_of(device)
        self._watch(device)
        if launcher.driver.has_rounds:  # a shared fixture has run them
            _make_ready(device)
        launcher.defaults = {name: keywords[name] for name in LAUNCH_KEYWORDS if keywords.get(name) is not None}
        self._evidence.begin(device, _STATED | keywords)
        current_devices.append(device)
        try:
            yield
        finally:
            if launcher.is_open:
                self._take_back(device)

    def _take_back(self, device: Device) -> None:
        __tracebackhide__ = True
        launcher = launcher_of(device)
        current_devices.remove(device)
        launcher.defaults = {}
        launcher.on_return = lambda: None  # what is left to warn of comes from the test's line
        try:
            _make_ready(device)
        finally:
            launcher.on_return = self._warn

    def pytest_report_header(self) -> list[str]:
        return [f"devemu: {header}"] if (header := self._options.header()) else []

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self) -> None:
        """Show a drawn seed where the header is left out, since a run that is killed prints no commands."""
        config = self._config
        reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
        if not (reporter and self._options.is_seed_drawn) or hasattr(config, "workerinput"):
            return
        if (not reporter.showheader or reporter.no_header) and not config.getoption("collectonly"):
            reporter.write_line(f"devemu: seed {self._options.keywords['seed']}")
        reporter.flush()

    @pytest.hookimpl(hookwrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> Generator[None, Any, None]:
        """pytest-timeout's error ends the device's processes, so their stacks are taken just before it."""
        before = signal.getsignal(signal.SIGALRM)
        yield
        stop_test = signal.getsignal(signal.SIGALRM)
        if stop_test is not before and callable(stop_test):

            def on_alarm(number: int, frame: Any) -> None:
                __tracebackhide__ = True
                for device in list(self._watched):
                    for stack in launcher_of(device).driver.running_stacks():
                        self._evidence.notes[f"when pytest-timeout stopped the test, this was running:\n{stack}"] = None
                stop_test(number, frame)

            signal.signal(signal.SIGALRM, on_alarm)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if "seed" in self._options.keywords:
            node.workerinput["devemu_seed"] = str(self._options.keywords["seed"])

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.getoption("devemu_asc"):
            from devemu.asc.runtime.config import Backend

            for item in items:
                parameters = item.callspec.params if hasattr(item, "callspec") else {}
                parameters.update({name: Backend.Model for name, value in parameters.items() if value is Backend.NPU})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._item, self._evidence, self._failure = item, Evidence(self._options.artifacts is not None), ""
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        """A test borrows its shared devices after the fixtures that outlast it, and before those that are its own."""
        if _shared_fixtures(item) and _LOANS not in item.fixturenames:
            definitions = item._fixtureinfo.name2fixturedefs
            wider = [
                name for name in item.fixturenames if name in definitions and definitions[name][-1].scope != "function"
            ]
            item.fixturenames = [*wider, _LOANS, *(name for name in item.fixturenames if name not in wider)]

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        __tracebackhide__ = True
        for device in self._shared:  # one that the test has asked for as it ran was never lent
            if launcher_of(device).is_open and launcher_of(device).driver.has_rounds:
                _make_ready(device)
        if self._evidence.keywords is not None:
            file, line, _ = item.reportinfo()
            self._evidence.end((os.fspath(file), (line or 0) + 1))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        outcome = yield
        evidence = self._evidence
        if outcome.excinfo or evidence.keywords is None:
            return
        report = outcome.get_result()
        report.user_properties += evidence.properties()
        if report.skipped:
            evidence.expect_no_faults()
        if report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            error = call.excinfo.value if call.excinfo else None
            raised = error.findings if isinstance(error, DeviceError) else []
            if not self._failure:
                self._failure, self._raised = str(getattr(crash, "message", report.longrepr)), raised
            report.sections += evidence.sections(raised)
        if self._failure:
            seed = evidence.keywords.get("seed", self._options.keywords.get("seed", 0))
            report.devemu_command = command = command_for(item, self._added, seed)
            report.user_properties.append(("devemu.command", command))
            if report.when == "teardown" and self._options.artifacts:  # only now have all its launches ended
                report.devemu_artifacts = artifacts_of(evidence, item.nodeid, self._failure, self._raised, command)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        root = self._options.artifacts
        if root and not hasattr(self._config, "workerinput") and (files := vars(report).pop("devemu_artifacts", None)):
            try:
                self._kept[report.nodeid] = str(write_artifacts(root, report.nodeid, files))
            except OSError as error:
                self._kept[report.nodeid] = f"{report.nodeid}: cannot write {error.filename or root}: {error.strerror}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._kept:
            terminalreporter.section("devemu: artifacts")
            for _, folder in sorted(self._kept.items()):
                terminalreporter.line(harmless(folder))


def _firsts(keywords: Keywords) -> Keywords:
    return {name: (swept_values(name, value) or [value])[0] for name, value in keywords.items()}


def _left_out(keywords: Keywords) -> str:
    """Say what is lost by taking the first value of each sweep, or return "" if nothing is."""
    sweeps = {name: values for name, value in keywords.items() if len(values := swept_values(name, value) or []) > 1}
    firsts = " and ".join(f"{name} {shown(values[0])}" for name, values in sweeps.items())
    others = " or ".join(f"{name} {shown(value)}" for name, values in sweeps.items() for value in values[1:])
    return f"only with {firsts}, and not with {others}" if sweeps else ""


@contextmanager
def _blamed_on(node: Any) -> Iterator[None]:
    """A mistake in a mark is shown at the test's line, without devemu's frames."""
    try:
        yield
    except InputError as error:
        file, line, _ = node.location if isinstance(node, pytest.Item) else (node.nodeid, None, None)
        where = file if line is None else f"{file}:{line + 1}"
        raise pytest.fail.Exception(harmless(f"{where}: {error}" if where else str(error)), pytrace=False) from None


def _shared_fixtures(item: Any) -> list[str]:
    return [name for name in SHARED if name in getattr(item, "fixturenames", ())]


def _make_ready(device: Device) -> None:
    """Wait for what has been submitted, raise any error that was left unread, and go back to round 1."""
    __tracebackhide__ = True
    try:
        device.synchronize()
    finally:
        device.reset()
