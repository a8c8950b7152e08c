"""What a model answers, to a person and to a program."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from made import CLASSES
from PIL import Image

import zsdg
from zsdg.data.benchmarks import load_data
from zsdg.methods.anchored import Anchored
from zsdg.methods.interface import MethodSpec, SourceFeatures
from zsdg.methods.recipes import Recipe
from zsdg.methods.zero_shot import ZeroShot

STRANGERS = (
    "tractor piano helicopter banana lighthouse octopus cactus toaster candle hammer".split()
)


@pytest.fixture(scope="module")
def anchored(clean, towers):
    return zsdg.train(clean, backbone=towers, target="dark", unseen="cyan,yellow").model


@pytest.mark.parametrize("method", ["s-agg", pytest.param("s-agg-plus", marks=pytest.mark.slow)])
def test_names_that_match_nothing_take_next_to_nothing(method):
    model, (data, _) = zsdg.train(method=method, changes={"epochs": 1}).model, load_data("sample")
    rows = data.test & (data.domain == 3) & ~np.isin(data.label, [0, 5])
    truth = np.array(data.class_names)[data.label[rows]]

    def accuracy(more):
        return 100 * np.mean(
            [r["label"] for r in model.predict(data.images[rows], model.seen + more)] == truth
        )

    assert accuracy(STRANGERS[:1]) > accuracy([]) - 1 and accuracy(STRANGERS) > accuracy([]) - 3
    assert model.scores["harmonic"] > 45


@pytest.mark.parametrize("kind", ["model", "anchored"])
def test_within_a_group_no_third_name_matters(kind, clean, request):
    model, groups = (
        zsdg.load_model(request.getfixturevalue(kind)),
        ["red green", "cyan yellow black"],
    )
    ranked = model.predict(clean / "dark", " ".join(groups).split(), top=5)
    for pair in (pair for names in groups for pair in itertools.combinations(names.split(), 2)):
        for row, among_all in zip(model.predict(clean / "dark", pair), ranked, strict=True):
            order = [rank["label"] for rank in among_all["top"] if rank["label"] in pair]
            assert row["label"] == order[0]


def test_zsdg_is_the_nearest_vector_in_scores_and_in_predict():
    options = dict(subsample="60,20,40", unseen="dress,bag,sandal", vectors="glove-paper")
    result, (data, _) = zsdg.train(**options), load_data("sample", subsample="60,20,40")
    model, truth = result.model, np.array(data.class_names)[data.label]
    rows = data.test & (data.domain == 3) & np.isin(truth, model.unseen)
    with torch.no_grad():
        embeddings = model.method.cpu()(data.images[rows] / 255)
    centred = model.vectors[7:] - model.vectors[:7].mean(0)
    nearest = np.array(model.unseen)[(embeddings @ centred.T / centred.norm(dim=1)).argmax(1)]
    assert result["zsdg"] == pytest.approx(100 * (nearest == truth[rows]).mean(), abs=0.01)
    assert [row["label"] for row in model.predict(data.images[rows], model.unseen)] == [*nearest]
    assert result["seen"] * result["unseen"] < 100 * result["ausuc"] < result["dg"] * result["zsdg"]


def test_every_form_of_an_image_gets_one_answer_and_memory_stays_off_the_disk(
    anchored, clean, monkeypatch, tmp_path
):
    path = clean / "dark/red/p0.png"
    expected, array = anchored.predict(path)[0], np.array(Image.open(path))
    anchored.predict(array)  # the backbone's own preparation is kept
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path))
    forms = [
        Image.open(path),
        array,
        array / 255,
        torch.from_numpy(array).permute(2, 0, 1),
        path.read_bytes(),
    ]
    assert anchored.predict(iter(forms)) == [expected | {"path": None}] * 5
    assert not list(tmp_path.rglob("*"))
    assert ["error" in row for row in anchored.predict([b"junk", array, np.zeros((2, 9, 9))])] == [
        True,
        False,
        True,
    ]


def test_a_model_serves_several_threads(anchored, clean):
    jobs = [(clean / "dark" / name, [name, "black", "white"]) for name in CLASSES] * 3
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: anchored.predict(*job), jobs))
    assert together == [anchored.predict(*job) for job in jobs]


def test_zero_shot_needs_no_training(clean, towers, cli):
    trained = zsdg.train(clean, backbone=towers, method="zero-shot").model
    status, rows, _ = cli(
        "predict",
        "zero-shot",
        clean / "dark",
        "--classes=red,blue,green",
        "--backbone",
        towers,
        "--json",
    )
    assert status == 0 and rows == trained.predict(clean / "dark", "red,blue,green")
    assert zsdg.evaluate("zero-shot", clean, backbone=towers)["images"] == 126
    assert "--classes" in cli("predict", "zero-shot", clean, "--backbone", towers)[2]


def test_an_image_of_no_listed_class_can_be_left_unlabelled(model, clean, cli):
    listed, other = (
        zsdg.predict(model, clean / "dim" / name, classes="red,magenta")
        for name in ("red", "green")
    )
    assert max(r["none_of_these"] for r in listed) < 0.5 < min(r["none_of_these"] for r in other)
    assert all(row["score"] < 0.5 for row in other)
    status, rows, _ = cli(
        "predict",
        model,
        clean / "dim/red",
        clean / "dim/green",
        "--classes=red,magenta",
        "--reject",
        "--json",
    )
    assert status == 0 and [row["label"] is None for row in rows] == [False] * 6 + [True] * 6


def test_the_page_of_mistakes_keeps_names_as_text(tree, small, tmp_path):
    for domain in tree.iterdir():
        (domain / "red").rename(domain / "<b>red")
    (tree / "dark/blue/p0.png").rename(tree / "dark/<b>red/<i>.png")
    model = zsdg.train(tree, target="dark", **small).model
    result = zsdg.evaluate(model, tree, out=tmp_path / "page")
    page = (tmp_path / "page/evaluation.html").read_text()
    assert "is <b>&lt;b&gt;red</b><br>taken for <b>blue</b>" in page and "<i>" not in page
    assert not re.search("https?:|<script", page)
    labels = [row["label"] for row in model.predict(tree / "dark/<b>red")]
    assert result["per_class"]["<b>red"] == pytest.approx(
        100 * labels.count("<b>red") / 7, abs=0.01
    )


def test_anchored_lets_many_few_and_no_images_compete():
    torch.manual_seed(0)
    texts = torch.nn.functional.normalize(torch.randn(9, 256))
    centres = torch.nn.functional.pad(0.06 * texts, (0, 256)) + 0.015 * torch.randn(9, 512) + 0.03

    def images(counts):
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        return centres[labels] + 0.02 * torch.randn(len(labels), 512), labels

    spec, (features, labels) = MethodSpec((512,), 1, texts[:6]), images([300] * 4 + [3] * 2)
    model, (tests, truth) = Anchored(spec, Recipe()), images([200] * 9)
    model.solve(SourceFeatures(model.trunk(features), labels, 0 * labels, labels >= 0, labels < 0))
    ours, plain = (
        m.match(m(inputs), texts).softmax(1).max(1)
        for m, inputs in ((model, tests), (ZeroShot(spec, Recipe()), tests[:, :256]))
    )
    right = (ours.indices == truth).float()
    assert right.mean() > (plain.indices == truth).float().mean() + 0.1
    assert right[800:1200].mean() > 0.75 and right[1200:].mean() > 0.5
    assert abs(ours.values.mean() - right.mean()) < 0.08


@pytest.mark.parametrize("each", [8, 1000])
def test_anchored_trusts_the_photos_of_an_outlying_class_and_of_a_large_one(each):
    torch.manual_seed(0)
    texts = torch.nn.functional.normalize(torch.randn(8, 256))  # which say nothing
    centres = 0.015 * torch.randn(8, 512) + 0.04
    centres[0] += 0.06 * torch.randn(512)

    def images(count):
        labels = torch.arange(8 * count) % 8
        return centres[labels] + 0.01 * torch.randn(len(labels), 512), labels

    model, (features, labels) = Anchored(MethodSpec((512,), 1, texts), Recipe()), images(each)
    model.solve(SourceFeatures(model.trunk(features), labels, 0 * labels, labels >= 0, labels < 0))
    tests, truth = images(50)
    assert (
        model.classify(model(tests)).argmax(1) == truth
    ).float().mean() > 0.93  # 7 of 8 is 0.875
