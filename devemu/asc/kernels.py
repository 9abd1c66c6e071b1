"""`jit`: marking kernels, and launching them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_args, get_origin, overload

import numpy as np

from devemu.aicore.block import Block, running_block
from devemu.aicore.core import running_core
from devemu.aicore.storage import Pointer, Space
from devemu.asc.dtypes import DataType
from devemu.asc.tensors import GlobalAddress
from devemu.machine.kernels import KernelType

_T = TypeVar("_T")

# They steer pyasc's compiler and have no bearing on results.
_COMPILER_OPTIONS = {
    *("always_compile", "auto_sync", "auto_sync_log", "bisheng_options", "capture_exceptions", "core_num", "debug"),
    *("insert_sync", "ir_multithreading", "opt_level", "print_ir_before_all", "run_passes", "stream", "strip_loc"),
    "verify_sync",
}
_OPTIONS = _COMPILER_OPTIONS | {"kernel_type"}


class ConstExpr(Generic[_T]):
    """Annotates a parameter that takes any Python value, as it is."""


class JitFunction:
    """A kernel, or a function that kernels call."""

    __name__: str

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise RuntimeError(f"unknown jit option: {', '.join(sorted(unknown))}")
        if clashing := _OPTIONS.intersection(inspect.signature(function).parameters):
            raise RuntimeError(f"a parameter cannot be named like the jit option {', '.join(sorted(clashing))}")
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"{function.__name__} is a generator or async function: calling it would not run it")
        functools.update_wrapper(self, function)
        self._function = function
        self._options = options

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        core = running_core.get()
        if core is None or running_block.get():
            return self._function(*args, **keywords)
        with Block(core):  # it is a graph's leaf
            return self._enter(*args, **keywords)

    def __getitem__(self, where: int | tuple[int, object]) -> Callable[..., None]:
        """`kernel[blocks](...)` or `kernel[blocks, stream](...)` launches it and waits."""
        from devemu.host.default_device import launch_and_print

        return functools.partial(launch_and_print, self, where[0] if isinstance(where, tuple) else where)

    def _enter(self, /, *args: Any, **keywords: Any) -> Any:
        return self._function(*map(_arrive, args), **{name: _arrive(value) for name, value in keywords.items()})

    def _bind(
        self, args: tuple[Any, ...], keywords: dict[str, Any], to_device: Callable[[str, Any], Any]
    ) -> tuple[KernelType | None, tuple[Any, ...], dict[str, Any]]:
        """The host's side: the kernel's type, and its arguments after `to_device` has seen the run-time ones."""
        options = self._options | {name: value for name, value in keywords.items() if name in _OPTIONS}
        signature = inspect.signature(self._function)
        try:
            bound = signature.bind(*args, **{name: value for name, value in keywords.items() if name not in _OPTIONS})
        except TypeError as error:
            raise TypeError(f"{self.__name__}: {error}") from None
        for name, value in bound.arguments.items():
            annotation = signature.parameters[name].annotation
            if annotation is ConstExpr or (isinstance(annotation, str) and "ConstExpr" in annotation):
                continue
            if signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(to_device(name, each) for each in value)
            elif get_origin(annotation) is not ConstExpr:
                bound.arguments[name] = to_device(name, value)
            elif isinstance(wanted := get_args(annotation)[0], type) and not isinstance(value, wanted):
                raise TypeError(f"{self.__name__}: {name} must be a {wanted.__name__}, not {value!r}")
        return _kernel_type(options.get("kernel_type")), bound.args, bound.kwargs

    def __repr__(self) -> str:
        return f"<kernel {self.__name__}>"


def _kernel_type(value: object) -> KernelType | None:
    if value is None or isinstance(value, KernelType):
        return value
    if value not in KernelType.__members__:
        raise ValueError(f"kernel_type must be one of {', '.join(KernelType.__members__)}, not {value!r}")
    return KernelType[str(value)]


def _arrive(value: Any) -> Any:
    """A view of GM becomes its address."""
    block = running_block.get()
    if not block or not isinstance(value, np.ndarray):
        return value
    address = value.ctypes.data - block.storage.block.ctypes.data
    if not 0 <= address < len(block.storage.block):
        return value
    return GlobalAddress(DataType(value.dtype.name), Pointer(Space.GM, address, range(address, address + value.nbytes)))


@overload
def jit(function: Callable[..., Any], /) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Mark a kernel, or a function that one calls. It runs as ordinary Python."""
    return functools.partial(JitFunction, options=options) if function is None else JitFunction(function, options)
