"""Saving, loading and predicting."""

import csv
import itertools
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from made import COMMAND, flags, in_new_process, same_weights

import zsdg

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "model")


def test_a_save_that_is_cut_off_at_any_point_leaves_a_whole_model(copy, clean, small, monkeypatch):
    old, new = zsdg.load_model(copy), zsdg.train(clean, seed=1, **small).model
    for survived in itertools.count():
        calls = itertools.count()

        def failing(real, calls=calls, survived=survived):
            def call(*arguments, **options):
                if next(calls) >= survived:
                    raise KeyboardInterrupt
                return real(*arguments, **options)

            return call

        try:
            with monkeypatch.context() as patch:
                for name in ("fsync", "replace", "unlink"):
                    patch.setattr(os, name, failing(getattr(os, name)))
                zsdg.save_model(new, copy)
            break
        except KeyboardInterrupt:
            assert any(same_weights(zsdg.load_model(copy), whole) for whole in (old, new))
    assert survived > 3 and same_weights(zsdg.load_model(copy), new)
    assert sorted(path.suffix for path in copy.iterdir()) == [".json", ".safetensors"]


def test_a_full_disk_leaves_the_previous_model(copy, model, clean, small):
    def tiny_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = in_new_process("train", clean, *flags(small), "--out", copy, preexec_fn=tiny_files)
    assert done.returncode == 2 and "cannot write" in done.stderr and "Traceback" not in done.stderr
    assert same_weights(zsdg.load_model(copy), zsdg.load_model(model))


@pytest.mark.parametrize("name", ["thesis.tex", "model.json"])
def test_a_foreign_folder_is_never_overwritten(tmp_path, cli, name):
    (tmp_path / name).write_text('{"mine": 1}')
    status, _, message = cli("train", "--out", tmp_path)
    assert status == 2 and "not a zsdg model" in message
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_damaged_and_newer_models_are_refused(copy, clean, cli):
    weights = next(copy.glob("weights-*"))
    weights.write_bytes(weights.read_bytes()[:-1] + b"!")
    assert "is damaged" in cli("predict", copy, clean)[2]
    (copy / "model.json").write_text(
        json.dumps(json.loads((copy / "model.json").read_text()) | {"version": 99})
    )
    status, _, message = cli("predict", copy, clean)
    assert status == 2 and "version 99" in message and "upgrade" in message


def test_unseen_and_new_names_can_win(model, clean):
    assert {
        r["label"] for r in zsdg.predict(model, clean / "dark/cyan", classes="cyan,yellow")
    } == {"cyan"}
    (answer, *_) = zsdg.predict(
        model, clean / "dark/cyan", classes="sky,sun", alias={"sky": "cyan", "sun": "yellow"}
    )
    assert answer["label"] == "sky"


def test_a_vanilla_model_refuses_unseen_classes(clean, small):
    vanilla = zsdg.train(clean, method="agg", unseen="cyan", **small).model
    assert "cyan" not in {r["label"] for r in zsdg.predict(vanilla, clean / "dark")}
    with pytest.raises(zsdg.InputError, match="only guess at cyan"):
        zsdg.predict(vanilla, clean, classes="red,cyan")


def test_one_broken_file_costs_no_other_result(model, tree, cli, monkeypatch):
    monkeypatch.chdir(tree / "dark/red")
    Path("p1.png").write_text("")
    Path("p2.png").rename("=cmd|' é 猫.png")
    status, results, message = cli(
        "predict", model, *sorted(os.listdir()), "--top=2", "--out=labels.csv", "--json"
    )
    assert status == 2 and "p1.png" in message
    assert [r["label"] is None for r in results] == [False, False, True, False, False, False]
    rows = list(csv.DictReader(Path("labels.csv").read_text().splitlines()))
    assert rows[0]["path"] == "'=cmd|' é 猫.png" and float(rows[0]["score"]) >= float(
        rows[0]["score_2"]
    )
    assert rows[2]["error"] and not rows[2]["label"]


def test_predictions_never_overwrite_an_image(model, tree):
    with pytest.raises(zsdg.InputError, match=r"\.csv"):
        zsdg.predict(model, tree, out=tree / "dark/red/p0.png")


@pytest.mark.parametrize(
    ("command", "absent"),
    [
        ("--help", "torch"),
        ("predict", "fastai transformers torchvision pandas gensim zsdg.training zsdg.experiments"),
    ],
)
def test_quick_commands_import_little(model, clean, command, absent):
    code = f"import sys, atexit; atexit.register(lambda: print(*sys.modules)); {COMMAND[-1]}"
    done = subprocess.run(
        [sys.executable, "-c", code, command, model, clean / "dark/red"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert not set(absent.split()) & set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    "folder", sorted(RELEASED.glob("model-v?")), ids=lambda folder: folder.name
)
def test_released_models_still_open(folder):
    stored, result = (
        zsdg.load_model(folder).scores,
        zsdg.evaluate(folder, "sample", subsample="50,10,20", device="cpu"),
    )
    for key in ("dg", "zsdg"):
        assert result[key] == pytest.approx(stored[key], abs=2.6)  # one image, on another CPU


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_sweep_still_opens(tmp_path, version):
    rows = zsdg.report(RELEASED / f"sweep-v{version}", out=tmp_path)["rows"]
    assert [[row[key] for key in ("method", "dg", "zsdg", "n")] for row in rows] == json.loads(
        (RELEASED / f"sweep-v{version}.json").read_text()
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_released_sweep_is_resumed_and_not_run_again(tmp_path, version):
    out = shutil.copytree(RELEASED / f"sweep-v{version}", tmp_path / "runs")
    grid = dict(methods="agg,s-agg", settings=1, targets=45, seeds=2)
    summary = zsdg.sweep(out=out, subsample="50,10,20", changes={"layers": "8p 16p 16"}, **grid)
    assert (summary["ran"], summary["skipped"]) == (0, 4)


def test_a_model_that_is_opened_during_saves_is_one_of_them(copy, clean, small):
    models, stop = [zsdg.load_model(copy), zsdg.train(clean, seed=1, **small).model], []

    def save():
        for model in itertools.takewhile(lambda _: not stop, itertools.cycle(models)):
            zsdg.save_model(model, copy)

    (saver := threading.Thread(target=save)).start()
    try:
        for _ in range(150):
            opened = zsdg.load_model(copy)
            assert any(same_weights(opened, model) for model in models)
    finally:
        stop.append(True)
        saver.join()


@pytest.mark.parametrize("name", ["anchored", "s-mtae", "s-fc", "sle-m3", "s-agg-best"])
def test_first_version_models_keep_their_answers(name, clean, tmp_path):
    folder, expected = (
        RELEASED / "methods-v1" / name,
        json.loads((RELEASED / "methods-v1/answers.json").read_text()),
    )
    tower = str(RELEASED / "methods-v1/tiny-siglip") if name == "anchored" else None
    zsdg.save_model(zsdg.load_model(folder, tower), tmp_path)
    for place in (folder, tmp_path):
        for classes, labels in expected[name].items():
            rows = zsdg.predict(
                place, clean / "dark", classes=classes, backbone=tower, exact=bool(tower)
            )
            assert sum(row["label"] != label for row, label in zip(rows, labels, strict=True)) <= 1


@pytest.mark.parametrize("earlier", [1, 2])
def test_scores_of_two_releases_are_never_averaged(tmp_path, earlier):
    stored = []
    for version, seed in ((3, 1), (earlier, 0)):
        (record,) = RELEASED.glob(f"sweep-v{version}/s-agg_1_45_{seed}_*")
        stored.append((1, json.loads(record.read_text())["scores"]["zsdg"]))
        shutil.copy(record, tmp_path)
    result = zsdg.report(tmp_path)
    assert [(row["n"], row["zsdg"]) for row in result["rows"]] == stored
    assert f"scored by 0.{earlier}.0" in str(result)
