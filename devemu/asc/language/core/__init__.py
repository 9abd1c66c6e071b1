"""The core of the language, as programs import it."""

from devemu.asc.language import __getattr__ as __getattr__
