"""Near copies and groups stay on one side of every split, and the summary claims only what it can."""

import random

import numpy as np
import pandas as pd
import pytest
import torch
from made import CLASSES
from PIL import Image, ImageOps

import zsdg
from tools.copies import burst, measure, resized
from zsdg.data import copies
from zsdg.data.benchmarks import load_data
from zsdg.model.record import verdict

THREE = ("blue", "green", "red")


def photo(name, number):
    """Clouds of the class's colour. All have one texture, and no two the same detail."""
    chance = np.random.default_rng([THREE.index(name), number])
    layers = [Image.fromarray(chance.random((n, n), np.float32)).resize((96, 96)) for n in (6, 20)]
    light = (np.array(layers[0]) + np.array(layers[1]))[..., None] / 2
    return Image.fromarray(
        (light * (70 + 150 * np.array(CLASSES[name]))).clip(0, 255).astype(np.uint8)
    )


def save(folder, numbers, change=None, versions=1):
    chance = random.Random(0)
    for name in THREE:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            for version in range(versions):
                image = change(photo(name, number), chance) if change else photo(name, number)
                image.save(folder / name / f"{number}-{version}.png")
    return folder


def sources(data, rows):
    return {data.images[row].rpartition("-")[0] for row in np.flatnonzero(rows)}


@pytest.mark.parametrize(("change", "versions"), [(burst, 3), (resized, 2), (burst, 12)])
def test_a_family_is_validated_on_whole_or_not_at_all(tmp_path, change, versions):
    data, _ = load_data(save(tmp_path, range(10), change, versions))
    assert len(set(data.family)) == 30 and (data.train | data.validation).all()
    assert len(sources(data, data.validation)) == 3
    assert not sources(data, data.validation) & sources(data, data.train)


def test_most_augmented_versions_are_found_and_no_distinct_photo(tmp_path):
    data, _ = load_data(save(tmp_path, range(20)))
    found = measure(data)[f"limit {copies.LIMIT}, jump {copies.JUMP}"]
    assert found["own"] == 0 and found["burst"] > 95 and found["augmented"] > 50


def test_a_window_finds_what_the_whole_class_would(tmp_path, monkeypatch):
    thumbnails = [
        copies.thumbnail(photo("red", n // 2).resize((96 - n % 2 * 30,) * 2)) for n in range(2400)
    ]
    monkeypatch.setattr(copies, "WINDOW", 1200)
    table = torch.frombuffer(bytearray(b"".join(thumbnails)), dtype=torch.uint8)
    nearest = copies._candidates(table.view(2400, -1))[:, 0].numpy()
    assert (nearest == np.arange(2400) ^ 1).mean() > 0.99


def test_pictures_from_one_fixed_camera_are_not_copies(tmp_path):
    chance = np.random.default_rng(0)
    for name in THREE:
        (tmp_path / name).mkdir()
        for number in range(20):
            scene, (x, y) = photo(name, 0), chance.integers(20, 70, 2).tolist()
            scene.paste("white", (x, y, x + 3, y + 3))
            scene.save(tmp_path / name / f"{number}.png")
    assert len(set(load_data(tmp_path)[0].family)) == 60


def test_resized_copies_of_test_images_are_not_trained_on(tmp_path, small):
    save(tmp_path / "train", range(8)), save(tmp_path / "test", range(6, 10), resized)
    result = zsdg.train(tmp_path, **small)
    assert (result["duplicates"], result["counts"]["images"]) == (6, 12)
    (problem,) = zsdg.check(tmp_path, vectors=small["vectors"])["problems"][:1]
    assert "pictures have copies" in problem and "overlap" in problem


def test_a_saved_model_knows_a_resized_or_mirrored_training_image(tmp_path, small):
    zsdg.train(save(tmp_path / "old", range(4)), out=tmp_path / "model", **small)
    new = save(tmp_path / "new", range(2, 7), lambda image, c: ImageOps.mirror(resized(image, c)))
    result = zsdg.evaluate(tmp_path / "model", new)
    assert (result["trained_on"], result["images"]) == (6, 9)


def test_a_group_stays_on_one_side(tmp_path, small):
    paths = sorted(save(tmp_path, range(24)).glob("*/*"))
    frame = pd.DataFrame({"path": paths, "label": [p.parent.name for p in paths]})
    frame["patient"] = [int(path.name.split("-")[0]) // 3 for path in paths]

    def divided(**options):
        data, _ = load_data(frame, **options)
        patients = frame.set_index(frame["path"].astype(str))["patient"][data.images].to_numpy()
        assert data.validation.any()
        return set(patients[data.train]) & set(patients[data.validation])

    assert divided() and not divided(columns="group=patient")
    frame["split"] = np.where([path.name == "0-0.png" for path in paths], "test", "train")
    result = zsdg.train(frame, columns="group=patient", **small)
    assert result["training_images"] + result["validation_counts"]["images"] == 3 * 21


def test_the_summary_counts_images_and_names_what_was_not_validated(tmp_path, towers):
    for path in save(tmp_path, range(5)).glob("red/[34]*"):
        path.unlink()
    result = zsdg.train(tmp_path, backbone=towers)
    assert result["not_validated"] == ["red"] and "hold back: red." in str(result)
    assert f"{result['validation_counts']['right']} of 2 validation images" in str(result)
    assert "too close to tell" in str(result) and not result["wanting_photos"]


@pytest.mark.parametrize(
    ("gained", "lost", "said"),
    [
        (0, 0, "too close"),
        (5, 0, "too close"),
        (6, 0, "helped."),
        (14, 6, "too close"),
        (1, 9, "worse"),
    ],
)
def test_a_verdict_needs_a_sign_test(gained, lost, said):
    assert said in verdict(
        {"images": 99, "right": 50, "zero_shot": 50, "gained": gained, "lost": lost}
    )


def test_a_plain_evaluation_has_no_jargon(model, clean, tmp_path):
    result = zsdg.evaluate(model, clean / "dark", out=tmp_path)
    text = (
        str(result)
        + (tmp_path / "evaluation.html").read_text().partition("</h1>")[2].split("<h2>")[0]
    )
    assert "accuracy" in text and not any(
        word in text for word in ("dg", "seen", "harmonic", "track")
    )
    assert "zsdg " in str(zsdg.evaluate(model, clean))


@pytest.mark.parametrize("classes", ["Red,cyan", "red,magenta,black", "yellow,cyan"])
def test_evaluate_and_predict_mean_the_same_by_classes(model, clean, classes, tmp_path):
    result = zsdg.evaluate(model, clean, classes=classes, out=tmp_path)
    assert sorted(result["per_class"]) == sorted(classes.split(","))
    for name in set(classes.split(",")) - {"black"}:
        labels = [
            row["label"]
            for row in zsdg.predict(model, clean / "dark" / name.lower(), classes=classes)
        ]
        assert result["per_class"][name] == pytest.approx(100 * labels.count(name) / 6, abs=0.01)
