"""An emulator of the Huawei Ascend NPU's device runtime.

The names in `__all__` are the public interface; the modules behind them are private. They load on first
use, so that the command line and the pytest plugin start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from devemu import asc, ops
    from devemu.aicore.core import core_id, core_kind, printf
    from devemu.exploring.allocation import explore
    from devemu.exploring.protocol import explore_protocol
    from devemu.exploring.results import Counterexample, Exploration
    from devemu.findings import DeviceError, Finding
    from devemu.host.device import Device, Submission
    from devemu.host.graph import Graph, Leaf
    from devemu.host.policy_files import builtin_policy
    from devemu.host.results import PrintLine, Result, ThreadResult
    from devemu.host.tensor import Tensor
    from devemu.host.trace import Trace
    from devemu.machine.calls import Signal
    from devemu.runtime.policies.base import Policy, Shared
    from devemu.runtime.thread import Thread

__all__ = [
    "Counterexample",
    "Device",
    "DeviceError",
    "Exploration",
    "Finding",
    "Graph",
    "Leaf",
    "Policy",
    "PrintLine",
    "Result",
    "Shared",
    "Signal",
    "Submission",
    "Tensor",
    "Thread",
    "ThreadResult",
    "Trace",
    "asc",
    "builtin_policy",
    "core_id",
    "core_kind",
    "explore",
    "explore_protocol",
    "ops",
    "printf",
]

_HOMES = {
    "aicore.core": ("core_id", "core_kind", "printf"),
    "exploring.allocation": ("explore",),
    "exploring.protocol": ("explore_protocol",),
    "exploring.results": ("Counterexample", "Exploration"),
    "host.policy_files": ("builtin_policy",),
    "runtime.policies.base": ("Policy", "Shared"),
    "runtime.thread": ("Thread",),
    "findings": ("DeviceError", "Finding"),
    "host.device": ("Device", "Submission"),
    "host.graph": ("Graph", "Leaf"),
    "host.results": ("PrintLine", "Result", "ThreadResult"),
    "host.tensor": ("Tensor",),
    "host.trace": ("Trace",),
    "machine.calls": ("Signal",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("asc", "ops"):
            return import_module(f"devemu.{name}")
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"devemu.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'devemu' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
