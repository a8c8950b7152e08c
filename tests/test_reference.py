"""The reference says what the functions take."""

import dataclasses
import inspect
import re
import shutil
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


def test_every_public_function_has_an_entry():
    public = {name for name in dir(zsdg) if inspect.isfunction(getattr(zsdg, name))}
    assert public == set(FUNCTIONS) - {"Model.predict"}


def test_the_examples_run_and_give_the_keys_that_are_described(
    clean, towers, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zsdg.training.prepared.DEFAULT_BACKBONE", towers)
    photos = shutil.copytree(clean, tmp_path / "photos")
    (photos / "dark").rename(photos / "sketch")
    shutil.copytree(photos / "sketch/red", "new-images")
    for name in ("check", "train", "evaluate", "predict"):
        example = FUNCTIONS[name].example.replace('"dog", "zebra"', '"red", "black"')
        result = eval(re.search(r"zsdg\.\w+\(.*\)", example)[0])
        described = {key for keys in FUNCTIONS[name].returns for key in keys.split(", ")}
        promised = {key for key in described if key[0] != "."} - {"top", "error"}
        assert promised == set(result[0] if name == "predict" else result)
