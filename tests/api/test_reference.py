"""The manual's pages on Python, against the code."""

import inspect
import re
from dataclasses import fields, is_dataclass

import pytest

import rlexp
from rlexp.core.transitions import Episode, Step
from tests.support.pages import page


def rows(section, name="api.md"):
    text = re.split(r"\n#+ ", page(name).partition(f"# {section}\n")[2])[0]
    return [
        [re.findall("`([^`]+)`", cell) for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| `.*", text, re.M)
    ]


def written(owner, name):
    """A function with its arguments as the page gives them, or the name of anything else."""
    if not inspect.isfunction(member := getattr(owner, name, None)):
        return name
    kept = [p.replace(annotation=p.empty) for p in inspect.signature(member).parameters.values() if p.name != "self"]
    return f"{name}{inspect.Signature(kept)}"


def members(kind):
    names = [*(field.name for field in fields(kind))] if is_dataclass(kind) else [*inspect.get_annotations(kind)]
    return {written(kind, name) for name in (*names, *vars(kind)) if not name.startswith("_")}


def test_every_function_has_its_signature_and_result():
    functions = {name for name in rlexp.__all__ if inspect.isfunction(getattr(rlexp, name))}
    assert {row[0][0] for row in rows("Functions")} == {written(rlexp, name) for name in functions}
    for (call,), returned, _ in rows("Functions"):
        assert returned in ([], [getattr(rlexp, call.partition("(")[0]).__annotations__["return"]])


def test_every_class_has_its_members():
    results = {name: set(listed) for (name,), listed, _ in rows("Results")}
    assert results == {name: members(getattr(rlexp, name)) - {"of"} for name in results}
    assert {row[0][0] for row in rows("`Callback`")} == members(rlexp.Callback)
    for (call,), _ in rows("`Policy`"):
        assert hasattr(rlexp.Policy, name := call.partition("(")[0]) and call == written(rlexp.Policy, name)
    classes = {name for name in rlexp.__all__ if inspect.isclass(getattr(rlexp, name))}
    assert classes == {*results, "Policy", "Callback", *(row[0][0] for row in rows("Errors"))}


def test_every_field_of_a_step_is_documented():
    listed = rows("A step", "runs.md")
    assert {name for row in listed for name in row[0]} == {field.name for field in fields(Step)}
    assert set(Episode._fields) <= set(next(row[-1] for row in listed if row[0] == ["finished"]))


@pytest.mark.parametrize("name", ["python.md", "from-sb3.md"])
def test_the_examples_run(name):
    for block in re.findall(r"```python\n(.*?)```", page(name), re.DOTALL):
        if "import rlexp" in block and "rlexp.sweep" not in block:  # the slow tests run the others too
            exec(re.sub(r"steps=[\d_]+,?(?= seed|\))", "steps=2048,", block), names := {})
            assert isinstance(names["policy"], rlexp.Policy)
