"""From a name or a path, and any settings, to a checked Profile."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from devemu.profile import catalogue, keys
from devemu.profile.constraints import Objection, contradictions
from devemu.profile.layers import Layer, layer_of_settings
from devemu.profile.problems import DEFAULT, Origin, Problem, ProfileError
from devemu.profile.sources import layers_of
from devemu.profile.spec import Profile
from devemu.profile.units import show_ids
from devemu.text import first_few

_MISSING_SHOWN = 6


@dataclass
class Resolution:
    """This merges a stack of layers into one profile. Where a value is bad, an earlier one stands in for it."""

    values: dict[str, Any] = field(default_factory=lambda: dict(keys.DEFAULTS))
    origins: dict[str, Origin] = field(default_factory=lambda: dict.fromkeys(keys.DEFAULTS, DEFAULT))
    ranks: dict[str, int] = field(default_factory=dict)
    """For each key that a layer states, this has the place of the last such layer in the stack."""
    substituted: set[str] = field(default_factory=set)
    """These keys are bad or missing, so their values are stand-ins."""
    problems: list[Problem] = field(default_factory=list)
    surprises: list[Objection] = field(default_factory=list)
    """These warn of how the layers combine."""

    @property
    def profile(self) -> Profile:
        profile: Profile = keys.build(self.values)
        return profile

    def checked(self) -> Profile:
        """Return the profile, or raise ProfileError if it has problems."""
        if self.problems:
            raise ProfileError(self.problems)
        return self.profile

    def is_later(self, key: str, *others: str) -> bool:
        """Say whether a key is stated in a later layer than all the others."""
        return all(self.ranks.get(key, -1) > self.ranks.get(other, -1) for other in others)

    def blame(self, objections: Iterable[Objection]) -> list[Problem]:
        """Report each at whichever of its keys was written last, and drop those that rest on a stand-in."""
        problems = []
        for involved, message, severity in objections:
            if not self.substituted.intersection(involved):
                key = max(involved, key=lambda each: self.ranks.get(each, -1))
                problems.append(Problem(self.origins[key], key, message, severity))
        return problems

    def add(self, layer: Layer, rank: int) -> None:
        self.problems += layer.problems
        if layer.origin.file:
            self.values["description"], self.origins["description"] = "", DEFAULT
        self.values |= layer.values
        stated = layer.origins.keys() & keys.NOTATIONS
        self.origins |= {key: layer.origins[key] for key in stated}
        self.ranks |= dict.fromkeys(stated, rank)
        self.substituted = (self.substituted | stated) - layer.values.keys()

    def derive(self, key: str, value: object, source: str, remark: str) -> None:
        if self.values[key] != value:
            self.values[key], self.origins[key] = value, replace(self.origins[source], remark=remark)
        if source in self.substituted:
            self.substituted.add(key)


def load_profile(name: str | os.PathLike[str], settings: Mapping[str, object] | None = None) -> Profile:
    """Load and check a profile. `settings` maps dotted keys to values, or to their YAML text."""
    return resolve_named(name, settings).checked()


def resolve_named(name: str | os.PathLike[str], settings: Mapping[str, object] | None = None) -> Resolution:
    return resolve([*layers_of(os.fsdecode(name)), layer_of_settings(settings or {})])


def resolve(layers: list[Layer]) -> Resolution:
    found = Resolution()
    for rank, layer in enumerate(layers):
        arch, earlier_arch = layer.values.get("arch"), found.values.get("arch")
        if arch and earlier_arch and arch != earlier_arch:
            message = f"every other key keeps its value for {earlier_arch}; extend dav{arch} instead"
            found.surprises.append(Objection(("arch",), message, "warning"))
        found.add(layer, rank)
    _fill_gaps(found, layers[0])
    _derive_dependent_keys(found)
    found.problems += found.blame(contradictions(found.profile))
    return found


def _fill_gaps(found: Resolution, base: Layer) -> None:
    """Give every key a value, so that the rest can be checked even if some are missing."""
    arch = found.values.get("arch", 3510)
    if "kernel.npu_arch" not in found.values:
        found.values["kernel.npu_arch"] = arch
        found.origins.setdefault("kernel.npu_arch", replace(found.origins.get("arch", DEFAULT), remark="as arch"))
    row = catalogue.architecture_layer(found.values["kernel.npu_arch"])
    found.values = row.values | found.values
    found.origins = row.origins | found.origins

    gaps = [key for key in keys.NOTATIONS if key not in found.values]
    missing = [key for key in gaps if key not in found.origins]
    if missing and "extends" not in base.origins:
        shown = first_few(missing[:_MISSING_SHOWN], len(missing))
        message = f"missing: {shown}; `extends: dav{arch}` would supply them"
        found.problems.append(Problem(base.origin, None, message))
    if gaps:
        found.values = resolve_named(f"dav{arch}").values | found.values
        found.substituted.update(gaps)
        found.origins = dict.fromkeys(gaps, base.origin) | found.origins


def _derive_dependent_keys(found: Resolution) -> None:
    """Derive what follows from a variant's change, so that the variant need not restate it."""
    values = found.values
    if found.is_later("cores.aic", "cores.aiv"):
        found.derive("cores.aiv", 2 * values["cores.aic"], "cores.aic", "twice cores.aic")
    if found.is_later("cores.aic", "cores.slots"):
        slots = max(values["cores.slots"], values["cores.aic"] + len(values["cores.harvested"]))
        found.derive("cores.slots", slots, "cores.aic", "enough for cores.aic")
    pool, harvested = values["aicpu.cpus"], values["aicpu.harvested"]
    if found.is_later("aicpu.cpus", "aicpu.harvested"):
        revived = set(harvested) & set(pool)
        if revived and not found.origins["aicpu.harvested"].is_builtin:
            message = (
                f"CPU {show_ids(revived)} is usable again, although {found.origins['aicpu.harvested']} harvests it"
            )
            found.surprises.append(Objection(("aicpu.cpus",), message, "warning"))
        found.derive("aicpu.harvested", _without(harvested, pool), "aicpu.cpus", "less aicpu.cpus")
    elif harvested:
        found.derive("aicpu.cpus", _without(pool, harvested), "aicpu.harvested", "less aicpu.harvested")


def _without(ids: tuple[int, ...], others: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(each for each in ids if each not in others)
