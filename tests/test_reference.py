"""The reference says what the functions take."""

import dataclasses
import inspect
from functools import reduce

import pytest

import zsdg
from zsdg.model.evaluation import ScoredImages
from zsdg.reference import FUNCTIONS
from zsdg.training.config import RunConfig


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_argument_is_described_and_every_described_one_exists(name):
    function = reduce(getattr, name.split("."), zsdg)
    own, described = (
        set(inspect.signature(function).parameters) - {"self"},
        set(FUNCTIONS[name].described()),
    )
    scoring = name in ("evaluate", "tsne")
    passed_on = (
        inspect.signature(ScoredImages).parameters
        if scoring
        else [f.name for f in dataclasses.fields(RunConfig)]
    )
    assert own - {"options"} <= described <= own | set(passed_on if "options" in own else ())
    assert all(f"{argument}: " in function.__doc__ for argument in described)


def test_every_public_function_has_an_entry():
    public = {name for name in dir(zsdg) if inspect.isfunction(getattr(zsdg, name))}
    assert public == set(FUNCTIONS) - {"Model.predict"}
