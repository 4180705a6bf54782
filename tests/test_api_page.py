"""docs/api.md shows the functions as they are."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import mmuda

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])


def parameters(function):
    """With no defaults or types, and with the star before those that need their keyword."""
    own = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(default=p.empty, annotation=p.empty) for p in own]))


def test_every_public_function_has_a_section():
    assert SECTIONS.keys() == {*mmuda.__all__, "testing.check_method"} - {"UserError"}


@pytest.mark.parametrize("name", SECTIONS)
def test_a_section_shows_the_arguments_and_what_is_returned(name):
    function = pkgutil.resolve_name(f"mmuda.{name}")
    assert SECTIONS[name].split("\n")[1] == f"`mmuda.{name}{parameters(function)}`"
    result = inspect.signature(function).return_annotation
    for member, arguments in re.findall(r"`\.(\w+)(?:\((.*?)\))?`", SECTIONS[name]):
        is_field = re.search(rf"(?m)(^    {member}: |self\.{member}\b)", inspect.getsource(result))
        assert is_field or member in vars(result), member
        if arguments:
            assert parameters(vars(result)[member]) == f"(self, {arguments})"


def test_the_examples_give_arguments_that_the_functions_take():
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", PAGE))
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    calls = [call for call in calls if re.fullmatch(r"mmuda[.\w]+", ast.unparse(call.func))]
    assert len(calls) > 15
    others = {
        *inspect.signature(mmuda.adapt).parameters,
        *inspect.signature(mmuda.train).parameters,
    }
    for call in calls:
        signature = inspect.signature(pkgutil.resolve_name(ast.unparse(call.func)))
        keywords = dict.fromkeys(keyword.arg for keyword in call.keywords)
        signature.bind(*call.args, **keywords)
        assert keywords.keys() <= {*signature.parameters, *others}
