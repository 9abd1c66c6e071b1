"""Programs import the core of the language from here. Each name is also one of `asc`."""

from devemu.asc.language import __getattr__ as __getattr__
