"""A program that follows the user docs of a release still finds every name that it uses."""

import argparse
import inspect
import pkgutil
import re
from functools import cache
from pathlib import Path

import documented
import pytest
import releases
import torch
from conftest import SHARED_DATA
from huggingface_hub import constants
from mmengine import optim
from mmengine.runner import Runner

from mmuda import registry
from mmuda.cli.parser import build_parser
from mmuda.engine.config import shipped_configs
from mmuda.planner.recipes import RECIPES, SOURCE_FREE, methods_for
from mmuda.planner.students import STUDENTS
from mmuda.sweeps.papers.tables import definitions

ROOT = Path(__file__).parents[1]
LIST = SHARED_DATA.parent / "documented-names.txt"
# How each of its headings starts, and the kind of its names.
SECTIONS = {
    "Python names that are shown": "python",
    "Python names that only docs/architecture.md": None,
    "Members": "python",
    "Values of Method.needs": "word",
    "Parameters": "call",
    "Registry type=": "type",
    "Stock type=": "type",
    "Commands": "flag",
    "Flags": "flag",
    "Values of flags": "value",
    "Scripts": "script",
    "Make targets": "make",
    "Environment variables": "word",
    "Arguments": "argument",
    "Other config keys": "word",
    "Config names": "config",
}
REGISTRIES = {n: r for n, r in vars(registry).items() if isinstance(r, registry.Registry)}


@cache
def parsers():
    top = build_parser()
    (commands,) = (a for a in top._actions if isinstance(a, argparse._SubParsersAction))
    return {"mmuda": top} | {f"mmuda {name}": parser for name, parser in commands.choices.items()}


@cache
def words_of_the_code():
    files = [*ROOT.glob("mmuda/**/*.py"), *ROOT.glob("configs/**/*.py"), *ROOT.glob("tools/*.*")]
    texts = [file.read_text("utf-8") for file in [*files, ROOT / "Makefile"]]
    # These read a part of each config, and the variables that say where weights are cached.
    readers = [Runner, optim.build_optim_wrapper, optim.OptimWrapper, torch.hub, constants]
    texts += map(inspect.getsource, readers)
    return set(re.findall(r"\w+", "\n".join(texts)))


def has_python_name(name):
    try:
        pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return is_instance_member(name)
    return True


def is_instance_member(name):
    """Such a member is annotated in its class, or set on `self`."""
    path, member, inner = re.fullmatch(r"(.*?\.[A-Z]\w*|.*?)\.(\w+)(?:\.(\w+))?", name).groups()
    if not re.search(r"\.[A-Z]\w*$", path):
        return False
    for kind in pkgutil.resolve_name(path).__mro__:
        if member in (annotations := inspect.get_annotations(kind)):
            return not inner or hasattr(annotations[member], inner)
        if kind.__module__.startswith("mmuda") and f"self.{member} = " in inspect.getsource(kind):
            return not inner
    return False


def takes_parameters(call):
    name, *old = re.findall(r"[\w.*]+", call)
    now = inspect.signature(pkgutil.resolve_name(name)).parameters.values()
    names = {f"**{p.name}" if p.kind is p.VAR_KEYWORD else p.name for p in now}
    required = {p.name for p in now if p.default is p.empty and p.kind is not p.VAR_KEYWORD}
    positional = [p.name for p in now if p.kind is p.POSITIONAL_OR_KEYWORD]
    keeps_order = all(new == was for new, was in zip(positional, old, strict=False))
    return required <= set(old) <= names and keeps_order


def has_type(line):
    holder, name = line.split()
    return REGISTRIES[holder].get(name) is not None


def arguments_of(found):
    """A type that takes `**kwargs` passes them to its base, or to another class that it builds."""
    for init in (vars(kind)["__init__"] for kind in found.__mro__ if "__init__" in vars(kind)):
        parameters = inspect.signature(init).parameters
        yield from parameters
        rest = [name for name, p in parameters.items() if p.kind is p.VAR_KEYWORD]
        if not rest or not inspect.isfunction(init):
            return
        for other in re.findall(rf"\b([A-Z]\w*)\(\*\*{rest[0]}\)", inspect.getsource(init)):
            yield from arguments_of(init.__globals__[other])


def has_argument(line):
    name, argument = line.split(".")
    types = filter(None, (holder.get(name) for holder in REGISTRIES.values()))
    return any(argument in arguments_of(found) for found in types)


def has_flag(line):
    command, flag, choices = re.fullmatch(r"(mmuda(?: \w+)?) ?(-\S+)? ?(.*)", line).groups()
    if command not in parsers() or not flag:
        return command in parsers()
    action = parsers()[command]._option_string_actions.get(flag)
    return action is not None and set(choices.split()) <= set(action.choices or ())


def has_value(line):
    *start, value = line.split()
    offered = {
        "mmuda adapt --backbone": {name for names in RECIPES.values() for name in names},
        "mmuda distill --backbone": {name for names in STUDENTS.values() for name in names},
        "mmuda adapt --method": {"source_only"}
        | {name for task in RECIPES for name in methods_for(task) | SOURCE_FREE[task]},
        "mmuda reproduce": definitions()["tables"],
    }.get(" ".join(start))
    if offered is not None:
        return value in offered
    # The others are forms and keywords, which the option's own help gives.
    command = parsers()[" ".join(start[:2])]
    action = command._option_string_actions[start[2]]
    return value.split(":")[0].lower() in f"{action.metavar} {action.help}".lower()


def has_script(line):
    script, *words = line.split()
    if not (ROOT / script).is_file():
        return False
    text = (ROOT / script).read_text("utf-8")
    passes_on = any(sign in text for sign in ("mmuda.cli", "parse_known_args", "${@"))
    return all(word in text or (passes_on and CHECKS["any flag"](word)) for word in words)


CHECKS = {
    "python": has_python_name,
    "call": takes_parameters,
    "type": has_type,
    "argument": has_argument,
    "flag": has_flag,
    "any flag": lambda flag: any(has_flag(f"{command} {flag}") for command in parsers()),
    "value": has_value,
    "script": has_script,
    "config": lambda name: name in shipped_configs(),
    "make": lambda line: f"\n{line.split()[1]}:" in (ROOT / "Makefile").read_text("utf-8"),
    "word": lambda key: set(key.split(".")) - {"stageN", "NAME"} <= words_of_the_code(),
}


def missing(names):
    return sorted((kind, name) for kind, name in set(names) if not CHECKS[kind](name))


def test_the_names_in_the_docs_of_version_0_2(tmp_path):
    releases.unpack("e5f5eb9", tmp_path)
    names = set(documented.names_in(tmp_path))
    assert {kind for kind, _ in names} == CHECKS.keys() - {"value", "word"}
    assert len(names) > 600
    assert missing(names) == []


@pytest.mark.skipif(not LIST.exists(), reason="there is no list beside the test data")
def test_the_names_that_are_listed_beside_the_test_data():
    names = []
    for line in LIST.read_text("utf-8").splitlines():
        name, _, remark = (part.strip() for part in line.partition("#"))
        if name.startswith("["):
            (kind,) = (kind for start, kind in SECTIONS.items() if name[1:].startswith(start))
        elif name and kind:
            # The docs show `Model` with no path, so its package may have any name.
            name = name.replace("mmuda.deploying.Model", "mmuda.deploy.Model")
            choices = remark.split("|") if kind == "flag" and remark else []
            names.append((kind, " ".join([name, *choices])))
    assert len(names) > 900
    assert missing(names) == []


def test_a_name_that_is_gone_is_noticed():
    gone = [
        ("python", "mmuda.gone"),
        ("python", "mmuda.methods.Update.gone"),
        ("call", "mmuda.fetch(config, gone)"),
        ("call", "mmuda.score(labels, predictions, classes)"),
        ("type", "METHODS Gone"),
        ("argument", "BCDM.gone"),
        ("flag", "mmuda gone"),
        ("flag", "mmuda fetch --out"),
        ("flag", "mmuda export --format gone"),
        ("any flag", "--gone"),
        ("value", "mmuda adapt --method gone"),
        ("value", "mmuda adapt --range gone"),
        ("script", "tools/train.py --gone"),
        ("config", "gone"),
        ("make", "make gone"),
        ("word", "train_cfg.long_gone"),
    ]
    assert missing(gone) == sorted(gone)
