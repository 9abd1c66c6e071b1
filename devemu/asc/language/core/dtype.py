"""The types, where pyasc has them."""

from devemu.asc.dtypes import DataType, KnownTypes
from devemu.asc.language import __getattr__ as __getattr__

__all__ = ["DataType", "KnownTypes"]
