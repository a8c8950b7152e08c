"""A user's method, an edited chapter, and what a record knows of them."""

import subprocess
import sys

import pytest
import torch
from fastai.callback.training import GradientClip
from made import colours, same_weights

import zsdg
from zsdg import edits
from zsdg.experiments.records import read_records
from zsdg.methods import registry

METHOD = """
from dataclasses import dataclass
import zsdg
from zsdg.methods.agg import Agg
from zsdg.training.method import SemanticRecipe

FACTOR = 1

def scaled(loss):
    return FACTOR * loss

@dataclass(frozen=True)
class Own(SemanticRecipe):
    unused: float = 0.1

@zsdg.register("mine")
class Mine(Agg):
    recipe_type = Own

    def losses(self, batch):
        return {name: scaled(loss) for name, loss in super().losses(batch).items()}

    def augment(self, inputs):
        return inputs
"""


@pytest.fixture(autouse=True)
def forgetting():
    known = dict(registry.all_methods())
    yield
    registry.METHODS.clear()
    registry.METHODS.update(known)
    edits.EDITED.clear()


@pytest.fixture
def sweep(small, tmp_path):
    return lambda **more: zsdg.sweep(
        colours(), targets="d0", out=tmp_path / "runs", **small | more
    )["ran"]


@pytest.mark.parametrize(
    ("old", "new", "runs_again"),
    [
        ("FACTOR = 1", "\n\nFACTOR = 1  # as it was", False),
        ("FACTOR = 1", "FACTOR = -1", True),
        ("FACTOR * loss", "FACTOR + loss", True),
        ("scaled(loss) for", "loss for", True),
        ("return inputs", "return 0 * inputs", True),
    ],
)
def test_an_edited_method_is_run_again(sweep, tmp_path, old, new, runs_again):
    for code, expected in ((METHOD, 1), (METHOD.replace(old, new), runs_again)):
        (tmp_path / "mine.py").write_text(code)
        zsdg.load_methods(tmp_path / "mine.py")
        assert sweep(methods="mine") == expected
    if "0 *" in new:
        blind, seeing = sorted(record["scores"]["dg"] for _, record in read_records(tmp_path))
        assert blind < 50 < seeing


def test_a_methods_digest_is_the_same_in_another_process(tmp_path):
    code = METHOD + "print(zsdg.methods.registry.own_code(Mine, []))"
    first, second = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(2))
    assert first == second != b"None\n"


def test_a_sweeps_callbacks_act_and_are_part_of_its_key(sweep, tmp_path):
    clips = [[], [GradientClip(0)], [GradientClip(0)], [GradientClip(1e9)]]
    assert [sweep(callbacks=callbacks) for callbacks in clips] == [1, 1, 0, 1]
    still, usual, unclipped = sorted(record["scores"]["dg"] for _, record in read_records(tmp_path))
    assert still < 50 < usual == unclipped


@pytest.mark.parametrize("name", ["Mine", "FeatureCritic"])
def test_a_built_in_name_is_not_taken_from_a_file(tmp_path, name):
    (tmp_path / "mine.py").write_text(METHOD.replace('"mine"', '"s-fc"').replace("Mine", name))
    with pytest.raises(zsdg.InputError, match="taken by FeatureCritic"):
        zsdg.load_methods(tmp_path / "mine.py")


def test_an_edited_chapters_class_stays_in_force():
    code = """
import zsdg
@zsdg.register("s-agg")
class Agg(zsdg.Method): ...
zsdg.methods.registry.find_method("s-fc")
assert zsdg.methods.registry.all_methods()["s-agg"][0] is Agg
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_edited_chapters_loss_is_trained_with(small):
    usual = zsdg.train(colours(), **small)

    @edits.editable
    def semantic_loss(embeddings, labels, class_vectors):
        return torch.nn.functional.l1_loss(embeddings, class_vectors[labels])

    edited = zsdg.train(colours(), **small)
    assert not same_weights(usual.model, edited.model)
    assert "code" in edited["config"]["digests"] and "code" not in usual["config"]["digests"]


def test_a_callback_may_refer_to_anything(small):
    earlier, ring = zsdg.train(colours(), **small), []
    ring.append(ring)

    class Nosy(GradientClip):
        def after_fit(self):
            self.kept = earlier.learner, ring, result

    result = None
    first = edits.code_digest(Nosy())
    assert first == edits.code_digest(Nosy()) != edits.code_digest(Nosy(2.0))
