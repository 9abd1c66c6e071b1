"""The high-level matmul."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from devemu.aicore.addresses import Space
from devemu.aicore.block import this_block
from devemu.aicore.isa import matmul as isa
from devemu.aicore.isa.matmul import Matrix, Product
from devemu.aicore.isa.matrices import Hf32, accumulator_of
from devemu.aicore.registers import AtomicMode
from devemu.aicore.rules import within
from devemu.asc.adv import service
from devemu.asc.adv.tiling import TCubeTiling
from devemu.asc.dtypes import DataType, numpy_dtype
from devemu.asc.enums import CubeFormat, LayoutMode, TPosition
from devemu.asc.scalars import as_int32
from devemu.asc.tensors import BaseTensor, GlobalAddress, GlobalTensor, in_ub, pointer_of, typed
from devemu.asc.unsupported import missing_member, refuse_unless_default
from devemu.frames import users_site

_ATOMICS = (None, AtomicMode.ADD, AtomicMode.MAX, AtomicMode.MIN)


@dataclass
class MatmulType:
    position: TPosition
    format: CubeFormat
    dtype: DataType
    is_trans: bool = False
    layout: LayoutMode = LayoutMode.NONE


class MatmulConfig:
    """Picks among the vendor's templates, which give the same C. Those that would not are refused."""

    def __init__(self, **choices: Any) -> None:
        changing = (
            "is_n_batch",
            "is_partial_output",
            "enable_mix_dual_master",
            "is_enable_channel_split",
            "intra_block_part_sum",
        )
        refuse_unless_default("MatmulConfig", **{name: choices.get(name) for name in changing})


def register_matmul(
    pipe: object, workspace: GlobalAddress, matmul: "Matmul", tiling: TCubeTiling | None = None
) -> None:
    """In a mix kernel the cube core goes no further: it serves its vector cores, and then returns."""
    block = this_block()
    if not isinstance(matmul, Matmul):
        raise TypeError("expected register_matmul(pipe, workspace, matmul, tiling)")
    is_mix = block.geometry is not None and block.geometry.is_mix and block.compilation.uses_matmul
    if not is_mix and block.core.kind == "aiv" and block.limits.split_cores:
        raise RuntimeError("register_matmul needs a cube core: a mix or cube-only kernel, or a leaf with core='aic'")
    if is_mix and block.core.kind == "aic":
        raise service.TurnedServer
    matmul._is_remote = is_mix
    if tiling is not None:
        matmul.init(tiling)


class _Tiles:
    """`iterate` returns this. A kernel's `with` statement on it is rewritten as a loop."""

    def __init__(self, counts: Iterator[int]) -> None:
        self._counts = counts

    def __iter__(self) -> Iterator[int]:
        return self._counts

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "`with matmul.iterate()` is a loop only in an @asc.jit function whose source file can be read; use `for`"
        )

    def __exit__(self, *error: object) -> None:
        """This is never reached."""


class Matmul:
    __getattr__ = missing_member

    def __init__(
        self,
        a: MatmulType,
        b: MatmulType,
        c: MatmulType,
        bias: MatmulType | None = None,
        matmul_config: MatmulConfig | None = None,
        matmul_policy: int = 0,
    ) -> None:
        refuse_unless_default(
            "Matmul",
            matmul_policy=matmul_policy,
            format=any(each.format for each in (a, b, c)),
            layout=a.layout or b.layout,
        )
        if a.dtype != b.dtype:
            raise TypeError(f"a Matmul cannot multiply {a.dtype} by {b.dtype}")
        self._types = {"a": a, "b": b, "c": c, "bias": bias}
        self._accumulator = accumulator_of(numpy_dtype(a.dtype.name))
        outputs = ("int32",) if self._accumulator == np.int32 else ("float32", "float16", "bfloat16")
        if c.dtype.name not in outputs:  # the vendor's would scale it
            raise NotImplementedError(f"devemu does not implement a Matmul from {a.dtype} to {c.dtype}")
        self._is_remote: bool | None = None
        self._tiling: TCubeTiling | None = None
        self._inputs: dict[str, tuple[BaseTensor, bool]] = {}
        self._hf32: Hf32 | None = None
        self._tile: tuple[int, int, int, int] | None = None

    def init(self, tiling: TCubeTiling) -> None:
        """The vendor's debug build checks the same."""
        memory, size = this_block().core.profile.memory, self._types["a"].dtype.sizeof()  # type: ignore[union-attr]
        for name in ("depth_a1", "depth_b1", "step_m", "step_n", "base_m", "base_n", "base_k"):
            within(f"the tiling's {name}", getattr(tiling, name), 1, 2**31 - 1)
        m, n, k = map(int, (tiling.base_m, tiling.base_n, tiling.base_k))
        within("the size of a tile of A in bytes", m * k * size, 1, memory.l0a, "memory.l0a")
        within("the size of a tile of B in bytes", n * k * size, 1, memory.l0b, "memory.l0b")
        within("the size of a tile of C in bytes", m * n * 4, 1, memory.l0c, "memory.l0c")
        self._tiling = tiling.create_local()
        self.set_org_shape(tiling.m, tiling.n, tiling.k_a, tiling.k_b)
        self.set_single_shape(tiling.single_core_m, tiling.single_core_n, tiling.single_core_k)

    def set_org_shape(
        self, org_m: int, org_n: int, org_ka: int, org_kb: int | None = None, org_kc: int | None = None
    ) -> None:
        """Set the row pitches."""
        self._pitches = [int(each) for each in (org_m, org_n, org_ka, org_kb or org_ka, org_kc or org_n)]

    def set_single_shape(self, single_m: int, single_n: int, single_k: int) -> None:
        self._share = [
            within("a size of this core's share", each, 0, 2**31 - 1) for each in (single_m, single_n, single_k)
        ]

    def set_tail(self, tail_m: int = -1, tail_n: int = -1, tail_k: int = -1) -> None:
        self._ready()
        self.set_single_shape(
            *(old if new == -1 else new for old, new in zip(self._share, (tail_m, tail_n, tail_k), strict=True))
        )

    def set_tensor_a(self, tensor: GlobalTensor, transpose: bool = False) -> None:
        self._set("a", tensor, transpose)

    def set_tensor_b(self, tensor: GlobalTensor, transpose: bool = False) -> None:
        self._set("b", tensor, transpose)

    def set_bias(self, tensor: GlobalTensor) -> None:
        if not self._ready().is_bias:
            raise RuntimeError("set_bias needs a tiling with is_bias=1")
        self._set("bias", tensor, False)

    def disable_bias(self) -> None:
        self._inputs.pop("bias", None)

    def set_hf32(self, enable_hf32: bool = False, trans_mode: int = 0) -> None:
        self._hf32 = Hf32(this_block().limits.hf32_fraction_bits, bool(trans_mode)) if enable_hf32 else None

    def iterate(self, en_partial_sum: bool = False, sync: bool = True, local_c_matrix: object = None) -> _Tiles:
        """Go through the tiles of this core's share. Each is multiplied when get_tensor_c asks for it."""
        refuse_unless_default(
            "Matmul.iterate", en_partial_sum=en_partial_sum, local_c_matrix=local_c_matrix is not None
        )
        return _Tiles(self._tiles(self._ready()))

    def get_tensor_c(
        self,
        tensor: BaseTensor | None = None,
        en_atomic: int = 0,
        en_sequential_write: bool = False,
        sync: bool = True,
        optional_tensor: object = None,
    ) -> None:
        refuse_unless_default("Matmul.get_tensor_c", optional_tensor=optional_tensor is not None)
        if not isinstance(tensor, BaseTensor):
            raise NotImplementedError("devemu does not implement Matmul.get_tensor_c without a tensor")
        if self._tile is None:
            raise RuntimeError("get_tensor_c belongs inside `with matmul.iterate():`")
        top, left, _, columns = self._tile
        pitch = columns if en_sequential_write else self._pitches[4]
        target = tensor if en_sequential_write else tensor[top * pitch + left]
        self._multiply(self._tile, target, pitch, en_atomic, sync)

    def iterate_all(
        self,
        tensor: BaseTensor,
        en_atomic: int = 0,
        sync: bool = True,
        en_sequential_write: bool | None = None,
        wait_iterate_all: bool | None = None,
        fake_msg: bool | None = None,
    ) -> None:
        refuse_unless_default("Matmul.iterate_all", en_sequential_write=en_sequential_write, fake_msg=fake_msg)
        self._ready()
        rows, columns, _ = self._share
        self._multiply((0, 0, rows, columns), tensor, self._pitches[4], en_atomic, sync)

    def end(self) -> None:
        """Wait for the requests that are still open."""
        if self._is_remote:
            service.await_replies(this_block())

    wait_iterate_all = wait_get_tensor_c = end

    def _ready(self) -> TCubeTiling:
        if self._is_remote is None or self._tiling is None:
            raise RuntimeError("this Matmul needs register_matmul, with a tiling or followed by init(tiling)")
        return self._tiling

    def _set(self, name: str, tensor: GlobalTensor, transpose: bool) -> None:
        if not isinstance(tensor, GlobalTensor):
            raise NotImplementedError(f"devemu implements a Matmul's {name} only as a GlobalTensor")
        self._check_type(name, tensor, transpose)
        self._inputs[name] = tensor[0], bool(transpose)

    def _check_type(self, name: str, tensor: BaseTensor, transpose: bool = False) -> None:
        declared = self._types[name]
        if declared and declared.dtype != tensor.dtype:
            raise TypeError(f"this Matmul's {name} is declared as {declared.dtype}, but the tensor is {tensor.dtype}")
        if declared and transpose and not declared.is_trans:
            raise TypeError(f"transposing a Matmul's {name} needs is_trans=True in its MatmulType")

    def _tiles(self, tiling: TCubeTiling) -> Iterator[int]:
        (m, n, _), base_m, base_n = self._share, int(tiling.base_m), int(tiling.base_n)
        tops, lefts = range(0, m, base_m), range(0, n, base_n)
        down, across, step = (
            (lefts, tops, int(tiling.step_m)) if tiling.iterate_order else (tops, lefts, int(tiling.step_n))
        )
        order = (
            (one, other)
            for group in range(0, len(across), step)
            for one in down
            for other in across[group : group + step]
        )
        for count, pair in enumerate(order):
            top, left = pair[::-1] if tiling.iterate_order else pair
            self._tile = top, left, min(base_m, m - top), min(base_n, n - left)
            yield as_int32(count)
        self._tile = None

    def _multiply(
        self, tile: tuple[int, int, int, int], target: BaseTensor, pitch: int, atomic: int, sync: bool
    ) -> None:
        if missing := {"a", "b"} - self._inputs.keys():
            raise RuntimeError(f"this Matmul needs set_tensor_{min(missing)} first")
        self._check_type("c", target)
        block, (top, left, rows, columns), depth = this_block(), tile, self._share[2]
        (a, turns_a), (b, turns_b), (m, n, k_a, k_b, _) = self._inputs["a"], self._inputs["b"], self._pitches
        is_in_gm = pointer_of(target).space is Space.GM
        c = Matrix(typed(target), rows, columns, pitch)
        product = Product(
            Matrix(typed(a).plus(top if turns_a else top * k_a), rows, depth, m if turns_a else k_a, turns_a),
            Matrix(typed(b).plus(left * k_b if turns_b else left), depth, columns, k_b if turns_b else n, turns_b),
            Matrix(typed(self._inputs["bias"][0]).plus(left), 1, columns, 0) if "bias" in self._inputs else None,
            c if is_in_gm else None,
            self._hf32,
            _ATOMICS[within("en_atomic", atomic, 0, 3 if is_in_gm else 0)],
            users_site(),
        )
        if not is_in_gm:
            in_ub(target)
        out = None if is_in_gm else c.operand(block)
        if not self._is_remote:
            result = isa.matmul(block, product)
        else:
            service.request(block, product)
            if sync or out:
                service.await_replies(block)
            result = service.last_result(block, (rows, columns) if out else (0, 0), self._accumulator)
        if out:
            isa.deliver(block, out, result)
