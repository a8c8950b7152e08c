"""Teaching, asking and sorting, on a tiny vision-language model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from made import CLASSES, put

import zsdg
from zsdg.methods.class_means import Sums

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(scope="module")
def first(clean, towers, tmp_path_factory):
    """Trained on photos that are gone."""
    folder = tmp_path_factory.mktemp("first")
    photos = shutil.copytree(clean / "bright", folder / "photos")
    zsdg.train(photos, backbone=towers, unseen="cyan,yellow", out=folder / "model")
    shutil.rmtree(photos)
    return folder / "model"


def table(path, labels):
    path.write_text("path,label\n" + "".join(f"{file},{name}\n" for file, name in labels.items()))
    return path


def labels(model, images):
    return [row["label"] for row in zsdg.predict(model, images)]


def chances(model, images):
    rows = zsdg.predict(model, images, top=99)
    return np.array([[s for _, s in sorted(tuple(r.values()) for r in row["top"])] for row in rows])


def test_a_taught_image_gets_its_last_label(first, clean, tmp_path):
    files = sorted(clean.glob("dim/*/p0.png"))
    model = zsdg.teach(first, unlabelled=clean / "dim").model
    for names in (["red"] * 7, [*CLASSES][::-1], ["black"] * 7):
        model = zsdg.teach(model, table(tmp_path / "a.csv", dict(zip(files, names, strict=True))))
        assert labels(model, files) == names


def test_two_steps_equal_one_also_through_a_file(first, clean, tmp_path, monkeypatch):
    for module in ("methods.anchored", "data.sample"):
        monkeypatch.setattr(f"zsdg.{module}.SAMPLE", 30)
    given = {file: file.parent.name for file in sorted(clean.glob("dim/*/p[01].png"))}
    halves = [table(tmp_path / f"{n}.csv", dict([*given.items()][n::2])) for n in (0, 1)]
    zsdg.teach(first, halves[0], unlabelled=clean / "dim", out=tmp_path / "model")
    zsdg.teach(tmp_path / "model", halves[1], unlabelled=clean / "dark", out=tmp_path / "model")
    once = zsdg.teach(
        first, table(tmp_path / "all.csv", given), unlabelled=[clean / "dark", clean / "dim"]
    )
    assert (once["images"], once["unlabelled"]) == (14, 84)
    assert len(once.model.method.memory.unlabelled) == 30
    assert chances(tmp_path / "model", clean) == pytest.approx(chances(once, clean), abs=0.005)


def test_the_old_model_is_left_as_it_was(first, clean):
    model = zsdg.load_model(first)
    before = model.predict(clean / "dark")
    zsdg.teach(model, clean / "dim", unlabelled=clean / "dark", forget="red", classes="black")
    zsdg.ask(model, clean / "dark")
    assert model.predict(clean / "dark") == before


def test_forgetting_undoes_teaching(first, clean, tmp_path):
    black = table(tmp_path / "a.csv", dict.fromkeys(clean.glob("dim/blue/*"), "black"))
    taught = zsdg.teach(first, black)
    assert "black" in taught.model.seen and len(taught.model.trained_on.pixels) == 31
    forgotten = zsdg.teach(taught, forget="Black").model
    assert len(forgotten.trained_on.pixels) == 25
    untaught = zsdg.teach(first, classes="red")  # fitted again, with nothing new
    assert (chances(forgotten, clean) == chances(untaught, clean)).all()


def test_a_renamed_class_keeps_its_images_and_a_merged_one_gets_both(first, clean):
    before = labels(first, clean)
    renamed = zsdg.teach(
        first, rename={"red": "7", "cyan": "=sky", "blue": "green", "green": "blue"}
    )
    swaps = {"red": "7", "cyan": "=sky", "blue": "green", "green": "blue"}
    assert labels(renamed, clean) == [swaps.get(name, name) for name in before]
    merged = zsdg.teach(first, rename="magenta=Red")
    assert "magenta" not in merged["classes"]
    assert set(labels(merged, [clean / "bright/red", clean / "bright/magenta"])) == {"red"}


def test_zero_shot_can_be_taught_from_the_command_line(towers, clean, cli, tmp_path):
    out, names = tmp_path / "model", ",".join(CLASSES)
    cli("teach", "zero-shot", "--classes", names, "--backbone", towers, "--out", out)
    plain = zsdg.predict("zero-shot", clean / "dim", classes=names, backbone=towers)
    for ours, theirs in zip(zsdg.predict(out, clean / "dim"), plain, strict=True):
        assert ours == pytest.approx(theirs, abs=0.002)
    status, result, _ = cli("teach", out, clean / "dark", "--classes=black", "--out", out, "--json")
    assert (status, result) == (0, {"classes": ["black", *CLASSES], "images": 42, "unlabelled": 0})
    assert zsdg.evaluate(out, clean)["trained_on"] == 42
    assert "nothing was saved" in cli("teach", out, "--forget", "red")[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "nothing to teach"),
        ({"forget": "purple"}, "unknown class"),
        ({"forget": list(CLASSES)}, "no class"),
        ({"rename": "red"}, "one new name"),
        ({"rename": ["red=a", "red=b"]}, "one new name"),
        ({"rename": "red=rot", "forget": "red"}, "both"),
        ({"unlabelled": "nowhere"}, "no file or folder"),
    ],
)
def test_a_bad_lesson_is_refused(first, options, message):
    with pytest.raises(zsdg.InputError, match=message):
        zsdg.teach(first, **options)


def test_another_method_can_ask_but_not_be_taught(model, clean):
    assert len(zsdg.ask(model, clean / "dark", count=5)) == 5
    with pytest.raises(zsdg.InputError, match="can't be taught"):
        zsdg.teach(model, clean / "dark")


def test_questions_are_rows_of_predict_and_are_not_repeated(first, clean, tmp_path):
    dump = shutil.copytree(clean / "dim", tmp_path / "dump")
    (dump / "junk.png").write_text("no image")
    shutil.copytree(dump / "red", dump / "copies")
    asked = zsdg.ask(first, dump, count=30)
    files = [row["path"] for row in asked]
    assert asked == zsdg.predict(first, files) and asked._repr_html_().count("<img") == 30
    assert asked[:5] == zsdg.ask(first, dump, count=5)
    taught = zsdg.teach(first, table(tmp_path / "a.csv", dict.fromkeys(files, "red")))
    rest = [row["path"] for row in zsdg.ask(taught, dump, count=30)]
    assert len(rest) == 12 and not set(rest) & set(files)


def test_sorting_links_every_image_and_spares_what_is_not_its_own(first, clean, cli, tmp_path):
    out = tmp_path / "sorted"
    for names in ("red,green,blue", "red,.black?"):
        status, said, _ = cli("predict", first, clean / "dim", "--classes", names, "--sort", out)
        rows = zsdg.predict(first, clean / "dim", classes=names)
        links = list(out.glob("*/*"))
        assert status == 0 and {str(link.resolve()) for link in links} == {r["path"] for r in rows}
        assert len(links) == 42 and f"{len(list(out.glob('red/*')))}  red" in said
        assert f"{sum(row['score'] < 0.8 for row in rows)}  to review" in said
    (out / "mine.txt").write_text("notes")
    assert cli("predict", first, clean / "dim", "--sort", out, "--force")[0] == 2
    assert "outside" in cli("predict", first, tmp_path, "--sort", tmp_path / "inner")[2]
    assert len(list(out.glob("*/*"))) == 42


def test_embed_has_a_row_for_each_image(first, model, clean):
    files = sorted(clean.glob("dim/red/*"))
    for own in (first, model):
        features = zsdg.embed(own, files)
        assert features.dtype == np.float32 and len(features) == 6
        assert zsdg.embed(own, files[3].read_bytes())[0] == pytest.approx(features[3], abs=0.01)
    with pytest.raises(zsdg.InputError, match="cannot be read"):
        zsdg.embed(first, [b"junk", *files])


def test_train_lists_a_planted_label(towers, tmp_path):
    random = np.random.default_rng(0)
    for name in ("red", "green", "blue"):
        put(tmp_path / name, name, 16, random)
    assert not zsdg.train(tmp_path, backbone=towers)["doubtful"]
    (planted,) = put(tmp_path / "red", "blue", 1, random)
    result = zsdg.train(tmp_path, backbone=towers)
    assert [(d["path"], d["guess"]) for d in result["doubtful"]] == [(str(planted), "blue")]
    assert planted.name in str(result) and "doubtful" not in result.model.scores


def test_a_second_version_model_keeps_its_means_scatter_and_accuracy(clean):
    folder = RELEASED / "anchored-v2"
    manifest = json.loads((folder / "model.json").read_text())
    old = safetensors.torch.load_file(folder / manifest["weights"])
    model = zsdg.load_model(folder, str(RELEASED / "methods-v1/tiny-siglip"))
    features, own = model.method.memory.features.float()[:, :16], model.method.memory.labels
    sums = Sums.of(features, own, 5)
    assert torch.equal(sums.counts, old["method.terms.counts"])
    means = old["method.terms.output.means"] + old["method.terms.output.middle"]
    assert torch.allclose(sums.means, means, atol=1e-3)
    rest = features - sums.means[own]
    inverse = torch.linalg.inv(rest.T @ rest + 2 * sums.spread * torch.eye(16))
    precision = old["method.terms.output.precision"]
    assert torch.allclose(inverse / inverse.trace(), precision / precision.trace(), atol=2e-3)
    assert zsdg.evaluate(model, clean)["dg"] >= manifest["scores"]["dg"]
    assert "cyan" in zsdg.teach(model, clean / "dim").model.seen


def test_a_third_version_model_keeps_its_answers_and_its_images(clean):
    folder = RELEASED / "anchored-v3"
    model = zsdg.load_model(folder, str(RELEASED / "methods-v1/tiny-siglip"), exact=True)
    expected = json.loads((RELEASED / "anchored-v3.json").read_text())
    assert chances(model, clean / "dark") == pytest.approx(np.array(expected), abs=0.02)
    memory = zsdg.teach(model, classes="black").model.method.memory
    assert (len(memory.features), len(memory.unlabelled)) == (30, 42)
