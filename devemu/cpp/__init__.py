"""Allocation policies that are written in C++."""
