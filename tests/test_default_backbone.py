"""The real default backbone, which the first run downloads, on shapes that are drawn here."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import zsdg
from zsdg.networks.backbones import DEFAULT_BACKBONE
from zsdg.semantic.encoders import encode

SHAPES = {"red circle": 40, "blue square": 4, "green triangle": 3}


def drawn(name, number):
    chance, image = np.random.default_rng(number), Image.new("RGB", (128, 128), "white")
    middle, radius = tuple(chance.integers(50, 78, 2).tolist()), int(chance.integers(30, 48))
    ImageDraw.Draw(image).regular_polygon((middle, radius), SHAPES[name], fill=name.split()[0])
    return image


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    for name in list(SHAPES)[:2]:
        (folder / name).mkdir()
        for number in range(4):
            drawn(name, number).save(folder / name / f"{number}.png")
    zsdg.train(folder, out=folder.with_name("shapes-model"), device="cpu")
    return folder.with_name("shapes-model")


@pytest.mark.parametrize("kind", ["zero-shot", "trained"])
def test_it_names_the_listed_shapes_and_rejects_the_rest(kind, trained):
    model = zsdg.load_model(trained if kind == "trained" else kind, device="cpu")
    images = [drawn(name, 9) for name in SHAPES]
    listed, unlisted = (model.predict(images, names) for names in (list(SHAPES), "tractor,giraffe"))
    assert [row["label"] for row in listed] == list(SHAPES)
    assert max(r["none_of_these"] for r in listed) < 0.5 < min(r["none_of_these"] for r in unlisted)


def test_eight_bits_keep_the_scores_of_float32(trained):
    images = [drawn(name, 10) for name in SHAPES]
    quick, exact = (
        zsdg.predict(trained, images, classes=list(SHAPES), exact=e, device="cpu")
        for e in (False, True)
    )
    assert [row["label"] for row in quick] == [row["label"] for row in exact]
    assert [row["score"] for row in quick] == pytest.approx(
        [row["score"] for row in exact], abs=0.1
    )


def test_names_in_eight_bits_have_the_vectors_of_transformers():
    texts = ["a photo of a t-shirt.", "crème brûlée", "c++ & 3d  glasses", "柴犬"]
    quick, exact = (encode(texts, DEFAULT_BACKBONE, quick=way)[0] for way in (True, False))
    assert (quick * exact).sum(1).min() > 0.995
