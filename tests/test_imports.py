"""Imports point one way."""

import ast
from pathlib import Path

import mmuda

# A package may import only those before it, less its exceptions.
ORDER = """utils io losses datasets models methods runs deploy engine evaluation testing planner
    sweeps apis cli""".split()  # noqa: SIM905
NEVER = {
    "losses": {"utils", "io"},
    "datasets": {"losses"},
    "models": {"io", "datasets"},
    "methods": {"io"},
    "runs": {"methods"},
    "deploy": {"methods"},
    "engine": {"deploy"},
    "testing": {"evaluation"},
    "planner": {"testing"},
    "sweeps": {"testing"},
    "apis": {"testing"},
    "cli": set(ORDER) - {"utils", "apis"},
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{start}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "mmuda" and name[1:])


def test_a_package_imports_only_those_before_it():
    package = Path(mmuda.__file__).parent
    assert {file.parent.name for file in package.glob("*/__init__.py")} == set(ORDER)
    forbidden = {
        (str(file.relative_to(package)), other)
        for place, own in enumerate(ORDER)
        for file in (package / own).rglob("*.py")
        for other in imported(file)
        if other != own and other in {*ORDER[place:], *NEVER.get(own, ())}
    }
    assert not forbidden
