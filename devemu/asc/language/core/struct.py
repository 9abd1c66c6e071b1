"""Structures, where pyasc has them."""

from devemu.asc.structs import Field, Struct, StructField

__all__ = ["Field", "Struct", "StructField"]
