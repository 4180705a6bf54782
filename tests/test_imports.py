"""Imports point one way."""

import ast
from pathlib import Path

import mmuda

LAYERS = [
    {"reading"},
    {"losses", "datasets"},
    {"models"},
    {"methods", "evaluation"},
    {"storage"},
    {"engine", "deploying"},
    {"assessing"},
    {"sweeping", "analysis", "testing", "suggesting"},
    {"adapting"},
    {"demonstration", "reproducing"},
    {"cli"},
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{start}{alias.name}".split(".") for alias in node.names)
            yield from (name[1] for name in names if name[0] == "mmuda" and name[1:])


def test_a_package_imports_only_those_below_it():
    package = Path(mmuda.__file__).parent
    assert {file.parent.name for file in package.glob("*/__init__.py")} <= set(LAYER_OF)
    upward = [
        (str(file.relative_to(package)), other)
        for file in package.rglob("*.py")
        for own in [file.relative_to(package).parts[0].removesuffix(".py")]
        for other in imported(file)
        if own not in (other, "__main__", "__init__")
        and LAYER_OF.get(other, -2) >= LAYER_OF.get(own, -1)
    ]
    assert not upward
