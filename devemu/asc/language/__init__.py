"""pyasc has its language in submodules of this one. Each name in them is also one of `asc`."""

from devemu import asc


def __getattr__(name: str) -> object:
    if name.startswith("__") and name != "__all__":
        raise AttributeError(name)
    return getattr(asc, name)
