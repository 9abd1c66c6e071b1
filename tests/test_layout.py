"""The rules of the layout that import-linter cannot state."""

import ast
import graphlib
import re

import grimp
from support import ROOT

SOURCES = {path: ast.parse(path.read_text()) for path in sorted((ROOT / "devemu").rglob("*.py"))}
# Public in all but their spelling, or a library's own names that it offers no other way to.
FOREIGN = {
    *("_asdict", "_fields", "_fields_", "_make", "_replace", "_value_", "_exit", "_getframe", "_current_frames"),
    *("_data", "_get_dump", "_invoke_excepthook", "_calls", "_idlist", "_arg2fixturedefs", "_fixtureinfo", "_parser"),
    *("_shutdown", "_run_exitfuncs", "_exitfunc"),
}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in FOREIGN


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.attr if getattr(node.value, "id", None) in ("self", "cls") else None


def used_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.lineno, node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, alias.name) for alias in node.names)


def test_no_module_uses_another_modules_private_names():
    trespasses = []
    for path, tree in SOURCES.items():
        own = set(defined_names(tree))
        names = ((line, name) for line, name in used_names(tree) if is_private(name) and name not in own)
        trespasses += [f"{path.relative_to(ROOT)}:{line}: {name}" for line, name in names]
    assert not trespasses, "\n".join(trespasses)


def test_no_files_import_each_other_in_a_cycle():
    """Imports inside functions, and those for type checking, count too."""
    graph = grimp.build_graph("devemu", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(imports) >= len(SOURCES)
    graphlib.TopologicalSorter(imports).prepare()


def test_each_package_tells_how_its_parts_work_together():
    packages = {path: tree for path, tree in SOURCES.items() if path.name == "__init__.py"}
    with_parts = [path for path in packages if len(list(path.parent.glob("*.py"))) > 3]
    assert not [str(path) for path in with_parts if "\n\n" not in (ast.get_docstring(packages[path]) or "")]


def test_no_code_compares_an_architecture_with_a_number():
    """What one decides is a key of the profile, or a row of the instruction table."""
    comparisons = [
        f"{path}:{node.lineno}"
        for path in (ROOT / "devemu").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Compare | ast.MatchValue) and re.search("2201|3510", ast.unparse(node))
    ]
    assert comparisons == []
