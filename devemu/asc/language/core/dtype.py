"""The types, where pyasc has them."""

from devemu.asc.dtypes import DataType, KnownTypes

__all__ = ["DataType", "KnownTypes"]
