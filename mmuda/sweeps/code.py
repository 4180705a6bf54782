"""A digest of what a run's code does. Comments, docstrings, layout and file names do not count."""

import ast
import hashlib
import inspect
import os
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def modules_behind(roots: Iterable[Any]) -> list[ModuleType]:
    """The roots' modules, and those of mmuda or of the user that they use."""
    found: dict[str, ModuleType] = {}
    pending = [(inspect.getmodule(root), True) for root in roots]
    while pending:
        module, is_root = pending.pop()
        if module is not None and module.__name__ not in found and _counts(module, is_root):
            found[module.__name__] = module
            pending += [(inspect.getmodule(value), False) for value in _globals(module).values()]
    return list(found.values())


def is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "mmuda"


def code_digest(modules: Iterable[ModuleType]) -> str:
    """Of the modules' statements, and of their constants, which may come from the environment."""
    parts = set()
    for module in modules:
        file = Path(str(module.__file__))
        if file.suffix == ".py":
            tree = _Bare().visit(ast.parse(file.read_bytes()))
            parts.add(ast.unparse(tree))
        else:
            parts.add(file.read_bytes().hex())
        constants = _globals(module).items()
        parts |= {f"{name} = {v!r}" for name, v in constants if isinstance(v, int | float | str)}
    return hashlib.sha256(repr(sorted(parts - {""})).encode()).hexdigest()[:16]


class _Bare(ast.NodeTransformer):
    """Removes docstrings, and the paths that names are imported from."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        is_internal = (node.module or "").partition(".")[0] == "mmuda"
        return None if is_internal and not any(name.asname for name in node.names) else node


def _globals(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def _counts(module: ModuleType, is_root: bool) -> bool:
    file = getattr(module, "__file__", None)
    if not file or not os.path.isfile(file):
        return False
    if is_ours(module):
        return module.__name__.startswith(("mmuda.methods.", "mmuda.losses", "mmuda.models."))
    return is_root or not file.startswith(_LIBRARIES)
