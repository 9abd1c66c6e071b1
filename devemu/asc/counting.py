"""Telling, from the source, a `while` loop that only counts from one whose end can depend on what it reads."""

import ast
import linecache
from functools import lru_cache
from types import CodeType


@lru_cache(maxsize=256)
def counting_loops(code: CodeType) -> frozenset[int]:
    """Return the first line of each in that function's file. Without the source there are none."""
    linecache.checkcache(code.co_filename)
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return frozenset()
    return frozenset(node.lineno for node in ast.walk(tree) if isinstance(node, ast.While) and _only_counts(node))


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _assigned(statement: ast.stmt) -> set[str]:
    targets = (each for each in ast.walk(statement) if isinstance(getattr(each, "ctx", None), ast.Store))
    return {name for target in targets for name in _names(target)}


def _only_counts(loop: ast.While) -> bool:
    if _has(loop, ast.Break, ast.Return) or _has(loop.test, ast.Call):
        return False
    deciding = _names(loop.test)
    while True:
        steps = [statement for statement in loop.body if _assigned(statement) & deciding]
        if not steps or any(not isinstance(each, ast.Assign | ast.AugAssign) or _has(each, ast.Call) for each in steps):
            return False
        if (used := {name for step in steps for name in _names(step)}) <= deciding:
            return True
        deciding |= used
