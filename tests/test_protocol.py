"""What is held out, and what is scored."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from made import colours, flags, in_new_process, same_weights

import zsdg
from zsdg.data.benchmarks import load_data
from zsdg.data.images import picture
from zsdg.data.splits import make_split
from zsdg.methods.recipes import Recipe
from zsdg.model.evaluation import ScoredImages
from zsdg.training.batches import draw_rows

SHORT = dict(changes={"epochs": 0, "min_steps": 40}, device="cpu")


@pytest.fixture(scope="module")
def sample():
    return load_data("sample", subsample="100,20,30")[0]


def test_noise_in_all_held_out_images_changes_nothing_that_is_learnt(sample):
    held_out = (sample.domain == 3) | np.isin(sample.label, [0, 5])
    images = sample.images.clone()
    images[held_out] = torch.randint_like(images[held_out], 256)
    honest, blind = (zsdg.train(data, **SHORT) for data in (sample, replace(sample, images=images)))
    assert same_weights(honest.model, blind.model)
    assert torch.equal(honest.model.calibration.reference, blind.model.calibration.reference)
    assert honest.model.calibration.temperature == blind.model.calibration.temperature
    assert honest["dg"] > 30 > blind["dg"] and honest["harmonic"] > 10


def test_png_files_get_the_labels_of_scoring_in_a_new_process(sample, tmp_path):
    result = zsdg.train(sample, out=tmp_path / "model", **SHORT)
    rows = make_split(sample, "45", []).test
    for row in rows:
        picture(sample.images, row).save(tmp_path / f"{row:06}.png")
    labels = [
        r["label"]
        for r in json.loads(
            in_new_process("predict", tmp_path / "model", tmp_path, "--device=cpu", "--json").stdout
        )
    ]
    exam = ScoredImages(result.model, sample)
    assert labels == [exam.names[n] for n in exam.answers().label]
    right, unseen = (
        np.array(labels) == np.array(sample.class_names)[sample.label[rows]],
        np.isin(sample.label[rows], [0, 5]),
    )
    assert [result["seen"], result["unseen"]] == pytest.approx(
        [100 * right[~unseen].mean(), 100 * right[unseen].mean()], abs=0.01
    )


def test_a_paired_batch_shows_one_picture_at_every_source_angle(sample):
    rows = draw_rows(
        make_split(sample, "45", ["bag"]).train, sample.domain, sample.original, Recipe(), (0, 0)
    )
    assert (sample.original[rows] == sample.original[rows[:, :1]]).all()
    assert (sample.domain[rows] == np.array([0, 1, 2, 4, 5])[:, None]).all()


def test_no_class_or_domain_can_be_on_both_sides(clean, small, cli):
    split = make_split(load_data(clean)[0], "DARK", ["Red", "red"])
    assert split.unseen == ("red",) and "red" not in split.seen and "dark" not in split.sources
    status, _, message = cli("train", "--setting", 1, "--unseen", "bag")
    assert status == 2 and "not both" in message
    status, _, message = cli(
        "train", clean, *flags(small), "--unseen", "blue,cyan,green,magenta,red,white"
    )
    assert status == 2 and "two or more classes" in message


@pytest.mark.parametrize(
    ("option", "nearest"),
    [
        ("--target=drak", "from dark"),
        ("--unseen=yelow", "from yellow"),
        ("--method=sagg", "from s-agg"),
        ("--set=epoch=1", "from epochs"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(clean, small, cli, option, nearest):
    status, _, message = cli("train", clean, *flags(small), option)
    assert status == 2 and nearest in message


def test_an_unseen_class_that_the_target_lacks_is_left_out(tree, small, capsys):
    shutil.rmtree(tree / "dark/cyan")
    result = zsdg.train(tree, target="dark", unseen="cyan,yellow", **small)
    assert result["per_class"]["cyan"] is None and result["unseen"] == result["per_class"]["yellow"]
    assert "no images of cyan in the domain dark" in capsys.readouterr().err


def test_a_class_that_only_the_target_has_is_unseen(tree, small):
    for domain in ("bright", "dim"):
        shutil.rmtree(tree / domain / "cyan")
    assert zsdg.train(tree, target="dark", **small).model.unseen == ["cyan"]


def test_undefined_scores_are_null(clean, small):
    plain = zsdg.train(clean, target="dark", unseen="none", **small)
    assert plain["dg"] > 50 and [plain[key] for key in ("zsdg", "unseen", "harmonic")] == [None] * 3
    everything = zsdg.train(clean, **small)
    assert everything["dg"] is None and everything["validation"] > 50


@pytest.mark.parametrize("method", ["s-agg", "s-mtae", "s-fc", "sle-m3", "cumix", "socher"])
@pytest.mark.parametrize("domains", [3, 51])
def test_one_image_a_class_still_trains(method, domains, small):
    data = colours((1,) * domains)
    data = replace(data, train=data.test, validation=~data.test)
    result = zsdg.train(
        data,
        method=method,
        target="d0",
        unseen="red",
        **small | {"changes": {"min_steps": 3, "epochs": 0}},
    )
    assert None not in result["per_class"].values() and result["validation"] is None


def test_a_loss_that_is_not_finite_stops_the_run(clean, small, cli, tmp_path):
    status, _, message = cli(
        "train", clean, *flags(small), "--lambda=1e38", "--out", tmp_path / "m"
    )
    assert status == 2 and "zsdg: the semantic loss is not finite at step 1; lower" in message
    assert not (tmp_path / "m").exists()
