"""One contract for every method and recipe."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from made import colours, same_weights, scores

import zsdg
from zsdg.methods.registry import all_methods, resolve, settable
from zsdg.networks.backbones import open_backbone

METHODS = all_methods()
HELD_OUT = dict(target="d0", unseen="cyan,yellow", device="cpu", progress=False)
BATCHED = [name for name, (method, _) in METHODS.items() if method.batched]


def with_noise(data):
    """`data` with every image of the target and of the unseen classes overwritten."""
    held_out = (data.domain == 0) | np.isin(data.label, [1, 6])
    images = data.images.clone()
    images[held_out] = torch.randint_like(images[held_out], 256)
    return replace(data, images=images)


def short(name, recipe):
    if not METHODS[name][0].batched:
        return {}
    changes = dict(epochs=0, min_steps=40, batch_size=16, erase=0)
    if recipe != "paper":
        layers = {} if name == "socher" else {"layers": "8s 16"}
        return (
            changes
            | layers
            | {
                "min_steps": 200
                if name == "fc"
                else 100
                if recipe == "best" or "plus" in name
                else 60
            }
        )
    # The published rates are meant for tens of thousands of steps.
    quicker = {} if name == "socher" else {"learning_rate": 0.03 if name == "cumix" else 3e-4}
    return changes | quicker | {"min_steps": 12}


@pytest.mark.parametrize("recipe", ["fast", pytest.param("best", marks=pytest.mark.slow), "paper"])
@pytest.mark.parametrize("name", METHODS)
def test_contract(name, recipe, vectors, request, tmp_path):
    data, aligned = colours(), METHODS[name][0].aligned
    setup = (
        dict(backbone=request.getfixturevalue("towers"))
        if aligned
        else dict(backbone="small", vectors=vectors)
    )
    options = dict(method=name, recipe=recipe, changes=short(name, recipe), **setup, **HELD_OUT)
    result = zsdg.train(data, out=tmp_path, **options)

    # It repeats under a seed, and nothing that is held out has any effect.
    blind = zsdg.train(with_noise(data), **options).model
    assert same_weights(result.model, blind)
    assert torch.equal(result.model.calibration.reference, blind.calibration.reference)
    assert (
        replace(result.model.calibration, reference=None).__dict__
        == replace(blind.calibration, reference=None).__dict__
    )

    assert same_weights(zsdg.load_model(tmp_path), result.model)
    assert scores(zsdg.evaluate(tmp_path, data, device="cpu")) == scores(result)
    if not aligned:  # random towers know no colours; their notebook shows them learn
        for log in list(result.log.values())[:1]:
            assert log[-3:].mean() < log[:3].mean()
        assert bool(result.log) == METHODS[name][0].batched
        assert recipe == "paper" or result["dg"] > 50  # chance is 20
        assert recipe == "paper" or result.model.method.vanilla or result["zsdg"] > 85  # of 50


@pytest.mark.parametrize(
    "sizes", [(3, 6, 3), (3, 3, 9, 4, 3, 3, 5, 3, 3, 4, 7)], ids=["2 sources", "10 sources"]
)
@pytest.mark.parametrize("name", BATCHED)
def test_every_method_learns_from_features_of_unequal_domains(name, sizes, towers, vectors):
    changes = {"min_steps": 60, "learning_rate": 0.03, "dropout": 0, "weight_decay": 0}
    result = zsdg.train(
        colours(sizes), method=name, backbone=towers, vectors=vectors, changes=changes, **HELD_OUT
    )
    assert result["dg"] > 70


@pytest.mark.parametrize("name", ["s-agg", "s-mtae", "s-fc", "sle-m3", "cumix"])
def test_finetuning_changes_the_backbone_and_is_saved(name, towers, tmp_path):
    data = colours()
    result = zsdg.train(
        data,
        method=name,
        backbone=towers,
        finetune=True,
        changes={"min_steps": 4},
        out=tmp_path,
        **HELD_OUT,
    )
    tuned, original = result.model.method.spec.backbone, open_backbone(towers).tower()
    assert not all(map(torch.equal, tuned.parameters(), original.parameters()))
    assert scores(zsdg.evaluate(tmp_path, data, device="cpu")) == scores(result)


@pytest.mark.parametrize("inputs", ["grey", "colour", "features", "finetune"])
@pytest.mark.parametrize("recipe", ["fast", "best", "paper"])
@pytest.mark.parametrize("name", ["agg", "mtae", "fc", "agg-plus"])
def test_twins_differ_only_in_lambda(name, recipe, inputs):
    assert resolve(name, recipe, inputs, {}) == resolve(
        f"s-{name}", recipe, inputs, {"semantic_weight": 0}
    )


def test_feature_critic_refuses_one_source(small):
    with pytest.raises(zsdg.InputError, match="2 or more source domains"):
        zsdg.train(colours((3, 3)), method="s-fc", target="d0", **small)


def test_another_seed_gives_other_weights(small):
    assert not same_weights(*(zsdg.train(colours(), seed=seed, **small).model for seed in (0, 1)))


def test_a_taken_name_is_refused():
    with pytest.raises(zsdg.InputError, match="taken"):
        zsdg.register("s-agg")(type("Mine", (zsdg.Method,), {}))


def test_our_own_method_refits_the_projection_only_where_there_is_a_semantic_loss(vectors):
    def projection(method, **changes):
        changes = short(method, "best") | changes | {"min_steps": 200, "agreement": 2}
        options = dict(recipe="best", changes=changes, **HELD_OUT)
        result = zsdg.train(colours(), method=method, backbone="small", vectors=vectors, **options)
        assert ("agreement" in result.log) == (method == "s-agg-plus") and result["dg"] > 70
        return result.model.method.projection.weight

    assert not torch.equal(projection("s-agg-plus"), projection("s-agg-plus", refit=0))
    assert torch.equal(projection("agg-plus"), projection("agg-plus", refit=0))


CONTROLS = [
    ("s-agg", {"semantic_weight": 0}),
    ("s-mtae", {"reconstruction_weight": 0}),
    ("s-fc", {"critic_weight": 0}),
    ("s-fc", {"critic_rate": 0}),
    ("sle-m1", {"adversarial_weight": 0}),
    ("sle-m2", {"center_weight": 0}),
    ("sle-m3", {"fake_share": 0.1}),
    ("cumix", {"image_weight": 0}),
    ("cumix", {"feature_weight": 0}),
    ("s-agg-plus", {"mixing": 0.9}),
]


@pytest.mark.parametrize("inputs", ["pixels", "features"])
@pytest.mark.parametrize("recipe", ["fast", "best", "paper"])
@pytest.mark.parametrize(("name", "control"), CONTROLS, ids=str)
def test_a_methods_own_loss_moves_what_prediction_uses(
    name, control, recipe, inputs, towers, vectors
):
    setup = dict(backbone=towers if inputs == "features" else "small", vectors=vectors, **HELD_OUT)
    changes = dict(epochs=0, min_steps=6, batch_size=8)
    changes |= {"layers": "8s 16"} if inputs == "pixels" else {}
    changes |= {"hidden": 16} if recipe == "paper" and name != "s-mtae" else {}

    changes |= {"critic_rate": 0.01} if name == "s-fc" else {}  # the paper's is for long runs

    def encoder(more):
        result = zsdg.train(colours(), method=name, recipe=recipe, changes=changes | more, **setup)
        return result.model.method.encoder.parameters()

    assert not all(map(torch.equal, encoder({}), encoder(control)))


@pytest.mark.parametrize(
    ("name", "field", "options"),
    [
        ("anchored", "epochs", {}),
        ("s-agg", "text_focus", {}),
        ("s-agg", "read_depth", {}),
        ("s-agg", "zoom", {}),
        ("sle-m1", "center_weight", {}),
        ("socher", "dropout", {}),
        ("s-agg", "read_depth", {"finetune": True}),
    ],
)
def test_a_field_that_would_do_nothing_is_refused(name, field, options, towers):
    with pytest.raises(zsdg.InputError, match=f"{field} has no effect on {name}"):
        zsdg.train(colours(), method=name, backbone=towers, changes={field: 0.25}, **options)
    assert "semantic_weight" in settable("s-agg", "fast", "grey") - settable("agg", "fast", "grey")
