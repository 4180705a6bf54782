"""The names that the user docs of a release show, read from its files without running them.

Each is a kind and a line, such as `("flag", "mmuda predict --out")`.
"""

import ast
import re

_WORD = re.compile(r"[\w-]+")


def names_in(release):
    pages = [release / "README.md", *release.glob("docs/*.md"), *release.glob("configs/*/*.md")]
    pages = [page for page in pages if page.name != "architecture.md"]  # It describes the inside.
    text = "\n".join(page.read_text("utf-8") for page in [*pages, *release.glob("examples/*.py")])
    yield from _python_names(re.sub(r"(?m)^::: .*", "", text))
    yield from _functions(release)
    yield from _types(release)
    yield from _flags(release, text)
    words = set(_WORD.findall(text))
    for config in release.glob("configs/[!_]*/*.py"):
        if config.stem in words:
            yield "config", config.stem
    for script in set(re.findall(r"\b(?:tools|examples)/\w+\.\w+", text)):
        if (release / script).exists():
            yield "script", script
    yield from (("make", target) for target in re.findall(r"`(make \w+)", text))


def _tree(file):
    return ast.parse(file.read_text("utf-8"))


def _parameters(function):
    return [a.arg for a in (*function.args.args, *function.args.kwonlyargs) if a.arg != "self"]


def _python_names(text):
    for module, names in re.findall(r"from (mmuda[\w.]*) import (\w+(?:, \w+)*)", text):
        yield from (("python", f"{module}.{name}") for name in names.split(", "))
    # In a config of mmsegmentation's, `mmuda.` before a type is its scope.
    for name in re.findall(r"(?<![\w./-])mmuda(?:\.[a-z_]\w*)+(?:\.[A-Z]\w*)?", text):
        yield "python", name


def _functions(release):
    """Those of the API's page, which prints their parameters."""
    page = (release / "docs/api.md").read_text("utf-8")
    for module, name in re.findall(r"(?m)^::: (\S+)\.([a-z_]+)$", page):
        place = release / module.replace(".", "/")
        for file in place.glob("*.py") if place.is_dir() else [place.with_suffix(".py")]:
            for node in _tree(file).body:
                if isinstance(node, ast.FunctionDef) and node.name == name:
                    home = module if place.is_dir() else "mmuda"
                    yield "call", f"{home}.{name}({', '.join(_parameters(node))})"


def _types(release):
    """Every registered type and its arguments, since stored configs hold even those not shown."""
    for file in release.glob("mmuda/**/*.py"):
        for kind in (node for node in _tree(file).body if isinstance(node, ast.ClassDef)):
            for decorator in map(ast.unparse, kind.decorator_list):
                registry, registers, given = decorator.partition(".register_module")
                if not registers:
                    continue
                names = re.findall(r"'(\w+)'", given) or [kind.name]
                yield from (("type", f"{registry} {name}") for name in names)
                for method in kind.body:
                    if getattr(method, "name", None) == "__init__":
                        yield from (("argument", f"{names[0]}.{a}") for a in _parameters(method))


def _flags(release, text):
    """Those in a command line belong to its command, and those in prose to any."""
    code = "".join(file.read_text("utf-8") for file in release.glob("mmuda/cli/*.py"))
    flags = set(re.findall(r'"(--?[a-z][\w-]*)"', code))
    yield from (("any flag", flag) for flag in flags & set(_WORD.findall(text)))
    commands = "|".join(re.findall(r"command\(commands\.(\w+)", code))
    for command, rest in re.findall(rf"\bmmuda ({commands})\b([^`\n|]*)", text.replace("\\\n", "")):
        yield "flag", f"mmuda {command}"
        yield from (("flag", f"mmuda {command} {f}") for f in flags & set(_WORD.findall(rest)))
