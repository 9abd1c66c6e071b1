"""The few things in a kernel's source that Python would not do as pyasc's compiler does. Lines stay as they are."""

import ast
import dis
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from os.path import dirname
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from devemu.asc import scalars
from devemu.control_flow import nested_code

_HELPERS = "__scalars__"
_MATMUL_LOOP = "iterate"


def _helper(name: str, at: ast.AST, *args: ast.expr) -> ast.expr:
    return ast.copy_location(
        ast.Call(ast.Attribute(ast.Name(_HELPERS, ast.Load()), name, ast.Load()), list(args), []), at
    )


def _called(node: ast.expr) -> str | None:
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None) if isinstance(node, ast.Call) else None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, has_builtin_range: bool) -> None:
        self._has_builtin_range = has_builtin_range
        self._bound: set[str] = set()
        self._carried: set[str] = set()
        """The names that were bound before the run-time loop that is being rewritten."""

    def _loop(self, node: ast.For | ast.While) -> ast.AST:
        outer, self._carried = self._carried, set(self._bound)
        self.generic_visit(node)
        self._carried = outer
        return node

    visit_While = _loop  # noqa: N815

    def visit_For(self, node: ast.For) -> ast.AST:
        if isinstance(call := node.iter, ast.Call) and _called(call) == "range":
            if isinstance(call.func, ast.Name) and self._has_builtin_range:
                node.iter = _helper("range", call, *call.args)
            return self._loop(node)
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST:
        item, *others = node.items
        if others or _called(item.context_expr) != _MATMUL_LOOP:
            return self.generic_visit(node)
        target = item.optional_vars or ast.Name("__tile__", ast.Store())
        return self._loop(ast.copy_location(ast.For(target, item.context_expr, node.body, []), node))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            self._bound.add(node.id)
        return node

    def _assignment(self, node: ast.Assign | ast.AugAssign) -> Any:
        self.generic_visit(node)
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        names = [each.id for each in targets if isinstance(each, ast.Name) and each.id in self._carried]
        typing = (
            ast.Assign([ast.Name(name, ast.Store())], _helper("carried", node, ast.Name(name, ast.Load())))
            for name in names
        )
        return [node, *(ast.copy_location(each, node) for each in typing)]

    visit_Assign = visit_AugAssign = _assignment  # noqa: N815

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        may_be_float = not isinstance(node.left, ast.Constant) or isinstance(node.left.value, float)
        if may_be_float and not isinstance(node.right, ast.Constant):
            node.left = _helper("leading", node.left, node.left)
        return node


@lru_cache(8)
def _definitions(source: str) -> dict[tuple[str, int], str]:
    """Return the functions by name and first line, each as a module of its own with its lines and columns in place."""
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError):
        return {}
    lines, found = source.split("\n"), {}
    for node in nodes:
        opening = ["if 1:"] if node.col_offset else []
        blank = [""] * (node.lineno - 1 - len(opening))
        text = "\n".join([*blank, *opening, *lines[node.lineno - 1 : node.end_lineno]])
        found[node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])] = text
    return found


def _compiled(definition: ast.FunctionDef, original: CodeType) -> CodeType:
    """Compile it inside a function that supplies its free variables."""
    if (first := original.co_firstlineno) != definition.lineno:  # coverage.py knows a function by its decorator's line
        definition.decorator_list = [ast.Name("_", ast.Load(), lineno=first, end_lineno=first, col_offset=0)]
    outer: Any = ast.parse(f"def outer({', '.join((_HELPERS, *original.co_freevars))}): pass")
    outer.body[0].body = (
        [definition] if definition.name in original.co_freevars else [ast.Global([definition.name]), definition]
    )
    module = compile(ast.fix_missing_locations(outer), original.co_filename, "exec", dont_inherit=True)
    return next(
        each
        for each in nested_code(module)
        if each.co_name == original.co_name and each.co_firstlineno == first and each is not module
    )


def _constants(code: CodeType) -> Iterator[object]:
    """From Python 3.14 on, small integers are in the instructions, and a slice's bounds in one constant."""
    for constant in code.co_consts:
        yield from (constant.start, constant.stop, constant.step) if isinstance(constant, slice) else (constant,)
    if "LOAD_SMALL_INT" in dis.opmap:
        yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_SMALL_INT")


def _gist(code: CodeType) -> set[object]:
    """Return what two compilations of one source share."""
    words = (each for inner in nested_code(code) for each in (*inner.co_names, *inner.co_varnames, *_constants(inner)))
    return {
        (type(each), each)
        for each in words
        if isinstance(each, int | float) or (isinstance(each, str) and each.isidentifier())
    }


def rewritten(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rewrite a function. It stays as it is if its source is not to be had, or has been edited since it was loaded."""
    if not isinstance(function, FunctionType):
        return function
    code = function.__code__
    text = _definitions("".join(linecache.getlines(code.co_filename, function.__globals__))).get(
        (code.co_name, code.co_firstlineno)
    )
    if text is None:
        return function
    definition = next(node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef))
    if not _gist(_compiled(definition, code)) <= _gist(code) | _asserted(definition):
        return function
    is_shadowed = "range" in {*function.__globals__, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
    new = _compiled(_Rewriter(not is_shadowed).visit(definition), code)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True)) | {_HELPERS: CellType(scalars)}
    result = FunctionType(
        new,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        tuple(map(cells.__getitem__, new.co_freevars)),
    )
    result.__kwdefaults__, result.__module__ = function.__kwdefaults__, function.__module__
    return result


def _asserted(definition: ast.FunctionDef) -> set[object]:
    """pytest rewrites assertions, so that their constants are no longer folded."""
    tests = (node for node in ast.walk(definition) if isinstance(node, ast.Assert))
    return {each for node in tests for each in _gist(compile(ast.Expression(node.test), "", "eval"))}


def names_used(function: Callable[..., Any], unwrap: Callable[[object], object]) -> set[str]:
    """Return the names that are used by a function, and by the user's functions that it can call."""
    names: set[str] = set()
    pending, seen = [function], {id(function)}
    while pending:
        current = pending.pop()
        if not isinstance(current, FunctionType):
            continue
        own = {name for code in nested_code(current.__code__) for name in code.co_names}
        values = [current.__globals__.get(name) for name in own] + list(_contents(current))
        values += [vars(module).get(name) for module in values if isinstance(module, ModuleType) for name in own]
        names |= own | {value.__name__ for value in values if isinstance(value, FunctionType | type)}
        for value in map(unwrap, values):
            if isinstance(value, FunctionType) and id(value) not in seen and not _is_from_a_known_library(value):
                seen.add(id(value))
                pending.append(value)
    return names


def _is_from_a_known_library(function: FunctionType) -> bool:
    """Tell by its file whether it is devemu's, numpy's, torch's or Python's own. None of those is part of a kernel."""
    file = function.__code__.co_filename
    packages = [getattr(sys.modules.get(name), "__file__", None) for name in ("devemu", "numpy", "torch")]
    if file.startswith(("<frozen ", *(f"{dirname(each)}/" for each in packages if each))):
        return True
    return file.startswith(f"{dirname(ast.__file__)}/") and "-packages/" not in file


def _contents(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not bound yet
            yield cell.cell_contents
