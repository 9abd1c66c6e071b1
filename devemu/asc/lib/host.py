"""The host's tiler for Matmul. Its search is devemu's own: any valid tiling gives the same C."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from itertools import product

from devemu.aicore.addresses import DATA_BLOCK
from devemu.asc.adv.tiling import TCubeTiling
from devemu.asc.enums import CubeFormat, TPosition
from devemu.asc.unsupported import missing_member, refuse_unless_default, stand_in
from devemu.machine.records import align
from devemu.profile.spec import Profile

__all__ = [
    "CubeFormat",
    "DataType",
    "MatmulApiTiling",
    "MatrixTraverse",
    "MultiCoreMatmulTiling",
    "PlatformAscendC",
    "TPosition",
    "get_ascendc_platform",
]

_SIDE, _USUAL_BASE = 16, 128


class DataType(Enum):
    DT_FLOAT, DT_FLOAT16, DT_INT8, DT_INT32, DT_BF16 = auto(), auto(), auto(), auto(), auto()
    DT_BFLOAT16 = DT_BF16


_SIZES = {DataType.DT_FLOAT: 4, DataType.DT_FLOAT16: 2, DataType.DT_INT8: 1, DataType.DT_INT32: 4, DataType.DT_BF16: 2}


class MatrixTraverse(IntEnum):
    NOSET = 0
    FIRSTM = 1
    FIRSTN = 2


@dataclass(frozen=True)
class PlatformAscendC:
    _profile: Profile


def get_ascendc_platform() -> PlatformAscendC:
    from devemu.host.default_device import current_profile

    return PlatformAscendC(current_profile())


class MatmulApiTiling:
    """This tiler plans for one core. Each setter returns 0, as the vendor's does when it succeeds."""

    __getattr__ = missing_member

    def __init__(self, platform: PlatformAscendC) -> None:
        memory = platform._profile.memory
        self._profile = platform._profile
        self._room = {"l1": memory.l1, "l0c": memory.l0c, "ub": memory.ub, "bt": memory.bt}
        self._sizes = {"a": 2, "b": 2, "c": 4, "bias": 4}
        self._whole: tuple[int, ...] | None = None
        self._shape: tuple[int, ...] | None = None
        self._fixed, self._single = (-1, -1, -1), (-1, -1)
        self._cores, self._has_bias, self._order, self._goes_to_ub = 1, False, 0, False
        self._tiling = TCubeTiling()

    def _set_type(self, name: str, kind: CubeFormat, data_type: DataType) -> int:
        refuse_unless_default(f"set_{name}_type", type=kind != CubeFormat.ND)
        self._sizes[name] = _SIZES[data_type]
        return 0

    def set_a_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        return self._set_type("a", type, data_type)

    def set_b_type(self, pos: TPosition, type: CubeFormat, data_type: DataType, is_trans: bool = False) -> int:
        return self._set_type("b", type, data_type)

    def set_c_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        self._goes_to_ub = pos != TPosition.GM
        return self._set_type("c", type, data_type)

    def set_bias_type(self, pos: TPosition, type: CubeFormat, data_type: DataType) -> int:
        return self._set_type("bias", type, data_type)

    def set_org_shape(
        self, org_m_in: int, org_n_in: int, org_ka_in: int = 0, org_kb_in: int = 0, *, org_k_in: int = 0
    ) -> int:
        self._whole = org_m_in, org_n_in, org_ka_in or org_k_in, org_kb_in or org_ka_in or org_k_in
        return 0

    def set_shape(self, m: int, n: int, k: int) -> int:
        self._shape = m, n, k
        return 0

    def enable_bias(self, is_bias_in: bool = False) -> int:
        self._has_bias = bool(is_bias_in)
        return 0

    def set_traverse(self, traverse: MatrixTraverse) -> int:
        self._order = int(traverse == MatrixTraverse.FIRSTN)
        return 0

    def set_fix_split(self, base_m_in: int = -1, base_n_in: int = -1, base_k_in: int = -1) -> int:
        if any(each != -1 and (each <= 0 or each % _SIDE) for each in (base_m_in, base_n_in, base_k_in)):
            return -1
        self._fixed = base_m_in, base_n_in, base_k_in
        return 0

    def set_buffer_space(self, l1_size: int = -1, l0_c_size: int = -1, ub_size: int = -1, bt_size: int = -1) -> int:
        for name, size in zip(self._room, (l1_size, l0_c_size, ub_size, bt_size), strict=True):
            self._room[name] = getattr(self._profile.memory, name) if size == -1 else size
        return 0

    def get_base_m(self) -> int:
        return int(self._tiling.base_m)

    def get_base_n(self) -> int:
        return int(self._tiling.base_n)

    def get_base_k(self) -> int:
        return int(self._tiling.base_k)

    def get_tiling(self, tiling: TCubeTiling) -> int:
        """Fills it in, or returns -1."""
        shape = self._shape or (self._whole or (0, 0, 0))[:3]
        if min(shape) <= 0 or not (shares := list(self._shares(*shape[:2]))):
            return -1
        (m, n, k), whole = shape, self._whole or (*shape, shape[2])
        single_m, single_n = min(shares, key=lambda share: (share[0] * share[1], sum(share)))
        base = next(self._bases(single_m, single_n, k), None)
        if base is None:
            return -1
        names = ("m", "n", "k_a", "k_b", *(f"{each}_{side}" for each in ("single_core", "base") for side in "mnk"))
        ones = ("depth_a1", "depth_b1", "step_m", "step_n", "step_k_a", "step_k_b", "db_l0a", "db_l0b", "db_l0c")
        found = dict(zip(names, (*whole, single_m, single_n, k, *base), strict=True)) | dict.fromkeys(ones, 1)
        found |= {
            "used_core_num": -(-m // single_m) * -(-n // single_n),
            "is_bias": self._has_bias,
            "iterate_order": self._order,
        }
        for name, value in found.items():
            setattr(tiling, name, value)
        self._tiling = tiling.create_local()
        return 0

    def _shares(self, m: int, n: int) -> Iterator[tuple[int, int]]:
        """Yield each way to cut C among the cores, along the edges of fixed tiles."""
        for down in range(1, self._cores + 1):
            single_m, single_n = (
                given if given > 0 else min(side, align(-(-side // parts), max(fixed, _SIDE)))
                for side, parts, fixed, given in zip(
                    (m, n), (down, self._cores // down), self._fixed, self._single, strict=False
                )
            )
            if -(-m // single_m) * -(-n // single_n) <= self._cores:
                yield single_m, single_n

    def _bases(self, *share: int) -> Iterator[tuple[int, int, int]]:
        """Yield the tiles that fit, the best first: those that divide the share, and the larger of them."""
        memory, room, size = self._profile.memory, self._room, self._sizes["a"]
        steps = _SIDE, _SIDE, max(_SIDE, DATA_BLOCK // size)  # an int8 fractal is 32 deep
        sides = [
            [fixed]
            if fixed > 0
            else sorted(
                range(step, min(align(side, step), _USUAL_BASE) + 1, step), key=lambda base: (side % base > 0, -base)
            )
            for side, fixed, step in zip(share, self._fixed, steps, strict=True)
        ]
        for m, n, k in product(*sides):
            in_l1 = (m + n) * k * size + (n * self._sizes["bias"] if self._has_bias else 0)
            fits_operands = m * k * size <= memory.l0a and n * k * size <= memory.l0b and in_l1 <= room["l1"]
            fits_result = m * n * 4 <= room["l0c"] and (not self._goes_to_ub or m * n * self._sizes["c"] <= room["ub"])
            if fits_operands and fits_result and (not self._has_bias or n * 4 <= room["bt"]):
                yield m, n, k


class MultiCoreMatmulTiling(MatmulApiTiling):
    def __init__(self, platform: PlatformAscendC) -> None:
        super().__init__(platform)
        self._cores = platform._profile.cores.aiv

    def set_dim(self, dim: int) -> int:
        """Set the most cores to use."""
        if dim < 1:
            return -1
        self._cores = int(dim)
        return 0

    def set_single_shape(self, single_m_in: int = -1, single_n_in: int = -1, single_k_in: int = -1) -> int:
        refuse_unless_default("set_single_shape", single_k_in=single_k_in not in (-1, *(self._shape or ())[2:]))
        self._single = single_m_in, single_n_in
        return 0


def __getattr__(name: str) -> object:
    return stand_in("asc.lib.host", name)
