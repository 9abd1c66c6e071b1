"""The platform files of CANN and PyPTO, such as Ascend910B4.ini."""

import configparser
from dataclasses import replace

from devemu.findings import InputError
from devemu.profile.layers import Layer
from devemu.profile.notations import between
from devemu.profile.pools import assume_pool
from devemu.profile.problems import Origin, Problem, ProfileError
from devemu.profile.spec import MAX_THREADS

_MOST_LINES = 5000
_ARCHITECTURES = {"2201": 2201, "3510": 3510, "3101": 3510, "aic-c-220": 2201, "aic-c-310": 3510}
SOURCES = {
    "name": ("version", "SoC_version"),
    "cores.aic": ("SoCInfo", "cube_core_cnt", "ai_core_cnt"),
    "cores.aiv": ("SoCInfo", "vector_core_cnt"),
    "cores.mhz": ("AICoreSpec", "cube_freq"),
    "memory.gm": ("SoCInfo", "memory_size"),
    "memory.l2": ("SoCInfo", "l2_size"),
    "memory.ub": ("AICoreSpec", "ub_size"),
    "memory.l1": ("AICoreSpec", "l1_size"),
    "memory.l0a": ("AICoreSpec", "l0_a_size"),
    "memory.l0b": ("AICoreSpec", "l0_b_size"),
    "memory.l0c": ("AICoreSpec", "l0_c_size"),
    "memory.bt": ("AICoreSpec", "bt_size"),
}
"""This gives, for a profile's key, the file's section and then the keys that can supply it, the best first."""
_REQUIRED = ("cores.aic", "cores.aiv", "memory.ub")


class _Platform:
    def __init__(self, text: str, origin: Origin) -> None:
        self._origin = origin
        # Indentation would make a line continue the one before, and the case of names is irregular.
        lines = [" ".join(line.split()) for line in text.split("\n")]
        self._lines = [line.lower().replace(" ", "") if line.startswith("[") else line for line in lines]
        if len(lines) - lines.count("") > _MOST_LINES:
            raise self.error_at(None, None, f"a platform file may have at most {_MOST_LINES:,} lines")
        self._parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        try:
            self._parser.read_file(self._lines)
        except configparser.DuplicateOptionError as error:
            raise self.error_at(error.lineno, error.option, f"already set in [{error.section}]") from None
        except configparser.DuplicateSectionError as error:
            raise self.error_at(error.lineno, None, f"a second [{error.section}]") from None
        except configparser.MissingSectionHeaderError as error:
            raise self.error_at(error.lineno, None, "not a platform file: expected [version] first") from None
        except configparser.ParsingError as error:
            raise ProfileError(
                Problem(origin.on_line(line), None, f"expected key=value, not {lines[line - 1]!r:.60}")
                for line, _ in error.errors
            ) from None

    def error_at(self, line: int | None, key: str | None, message: str) -> ProfileError:
        return ProfileError.at(self._origin.on_line(line), message, key)

    def find(self, section: str, *names: str) -> tuple[str, Origin] | None:
        """Return the first of these keys that has a value, as that value and its origin."""
        for name in names:
            if value := self._parser.get(section.lower(), name, fallback="").strip("\"'"):
                return value, replace(self._origin, line=self._line_of(section, name), remark=name)
        return None

    def _line_of(self, section: str, name: str) -> int | None:
        is_inside = False
        for number, line in enumerate(self._lines, 1):
            if line.startswith("["):
                is_inside = line.startswith(f"[{section.lower()}]")
            if is_inside and line.replace(":", "=").partition("=")[0].strip().lower() == name.lower():
                return number
        return None


def layer_of_platform(text: str, origin: Origin) -> Layer:
    platform, layer = _Platform(text, origin), Layer(origin)
    found = platform.find("version", "NpuArch", "AIC_version")
    if not found:
        raise platform.error_at(None, None, "not a platform file: it has no NpuArch in [version]")
    named, where = found
    if named.lower() not in _ARCHITECTURES:
        message = f"this chip has architecture {named:.60}, and devemu emulates only 2201 and 3510"
        raise platform.error_at(where.line, where.remark, message)
    layer.state("extends", f"dav{_ARCHITECTURES[named.lower()]}", where)
    for key, (section, *names) in SOURCES.items():
        if found := platform.find(section, *names):
            layer.state(key, *found)
        elif key in _REQUIRED:
            layer.origins[key] = origin
            layer.problems.append(Problem(origin, names[0], f"missing from [{section}]; is the file complete?"))
    count, where = platform.find("SoCInfo", "ai_cpu_cnt") or ("6", origin)
    try:
        assume_pool(layer, between(2, MAX_THREADS).read(count), replace(where, remark="assumed"))
    except InputError as error:
        layer.problems.append(Problem(where, None, str(error)))
    return layer
