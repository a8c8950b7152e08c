"""A model inside someone's program, and files that must not be lost."""

import csv
import io
import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from made import COMMAND, flags, in_new_process
from PIL import Image, ImageSequence

import zsdg
from zsdg.data import incoming
from zsdg.model import core


@pytest.fixture(scope="module")
def files(clean):
    return sorted(clean.glob("dark/*/p0.png"))


def one_buffer(files, _):
    buffer = np.zeros((8, 8, 4), np.uint8)
    for file in files:
        buffer[:] = Image.open(file).convert("RGBA")
        yield buffer


def pages(files, folder):
    first, *others = map(Image.open, files)
    first.save(folder / "all.tif", save_all=True, append_images=others)
    return ImageSequence.Iterator(Image.open(folder / "all.tif"))


def closed_images(files, _):
    for file in files:
        with Image.open(file) as image:
            yield image


def closed_files(files, _):
    for file in files:
        with file.open("rb") as opened:
            yield opened


def one_path(files, folder):
    for file in files:
        yield shutil.copy(file, folder / "frame.png")


@pytest.mark.parametrize("source", [one_buffer, pages, closed_images, closed_files, one_path])
def test_an_image_is_taken_as_it_is_drawn(model, files, source, tmp_path):
    expected = [row["score"] for row in zsdg.predict(model, files)]
    assert [row["score"] for row in zsdg.predict(model, source(files, tmp_path))] == expected


def test_only_a_few_large_photos_are_held_at_a_time(model, monkeypatch):
    monkeypatch.setattr(incoming, "BATCH_BYTES", 4_000_000)
    copies, take, most = [], incoming.taken, []

    def taking(image):
        copies.append(weakref.ref(taken := take(image)))
        most.append(sum(copy() is not None for copy in copies))
        return taken

    monkeypatch.setattr(incoming, "taken", taking)
    assert len(zsdg.predict(model, (Image.new("RGB", (500, 500)) for _ in range(60)))) == 60
    assert max(most) <= 15


def test_a_forked_worker_answers(model):
    code = f"""
import multiprocessing, numpy, torch, zsdg
torch.set_num_threads(2)
model = zsdg.load_model({str(model)!r})
def answer(_):
    torch.randn(500, 500).exp().sum()
    return model.predict(numpy.zeros((64, 32, 32, 3), numpy.uint8))[0]["label"]
first = answer(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(answer, [0]).get(60) == [first]
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_rejected_image_has_no_guess_at_all(model, clean, tmp_path):
    options = dict(classes="red,magenta", top=2, out=tmp_path / "labels.csv")
    kept = zsdg.predict(model, clean / "dim/green", reject=False, **options)
    assert all(len(row["top"]) == 2 for row in kept)
    rejected = zsdg.predict(model, clean / "dim/green", reject=True, **options)
    assert all(row["label"] is None and row["top"] == [] for row in rejected)
    assert not {"red", "magenta"} & set(options["out"].read_text().split(","))


@pytest.mark.slow
def test_a_network_from_scratch_rejects_noise(tmp_path):
    zsdg.train(out=tmp_path)
    noise = np.random.default_rng(0).integers(256, size=(20, 28, 28), dtype=np.uint8)
    assert (
        np.mean([row["label"] is None for row in zsdg.predict(tmp_path, list(noise), reject=True)])
        > 0.7
    )


def test_values_that_python_users_will_try(model, clean, small, vectors, towers, tmp_path):
    changes = [f"{name}={value}" for name, value in small["changes"].items()]
    odd = small | dict(seed=np.int64(1), lambda_=np.float32(2), device=torch.device("cpu"))
    first = zsdg.train(clean, **odd | {"changes": changes})
    second = zsdg.train(clean, **odd | {"changes": small["changes"] | {"min_steps": np.int64(60)}})
    assert first["config"] == second["config"] and first["config"]["lambda"] == 2
    for given in (first, model):
        zsdg.save_model(given, tmp_path / "model")
        assert zsdg.predict(tmp_path / "model", clean / "dim/red", classes="black", vectors=vectors)
    untrained = zsdg.load_model("zero-shot", Path(towers))
    zsdg.save_model(untrained, tmp_path / "untrained")
    assert zsdg.predict(tmp_path / "untrained", clean, classes="red,blue") == untrained.predict(
        clean, "red,blue"
    )
    for options in (
        {"vectors": {"red": [1]}},
        {"changes": "epochs"},
        {"changes": 3},
        {"seed": "1"},
    ):
        with pytest.raises(zsdg.InputError):
            zsdg.train(clean, **small | options)
    for options in ({"top": "2"}, {"reject": "yes"}, {"vectors": np.eye(2)}, {"alias": 3}):
        with pytest.raises(zsdg.InputError):
            zsdg.predict(model, clean, **options)


def test_an_edited_output_is_someones_work(model, clean, tmp_path):
    for write, file in (
        (
            lambda **o: zsdg.predict(model, clean / "dim/red", out=tmp_path / "labels.csv", **o),
            "labels.csv",
        ),
        (lambda **o: zsdg.evaluate(model, clean, out=tmp_path, **o), "evaluation.html"),
    ):
        write(), write()
        (path := tmp_path / file).write_text(edited := path.read_text().replace("red", "rose"))
        path.chmod(0o600)
        with pytest.raises(zsdg.InputError, match="--force"):
            write()
        assert path.read_text() == edited
        write(force=True)
        assert "rose" not in path.read_text() and path.stat().st_mode & 0o777 == 0o600


def test_what_happens_to_the_file_during_a_run_is_kept(model, clean, tmp_path, monkeypatch):
    out, read = tmp_path / "labels.csv", core.try_inputs

    def run_with(meanwhile):
        calls = itertools.count()

        def reading(*arguments):
            if next(calls) == 1:
                meanwhile()
            return read(*arguments)

        monkeypatch.setattr(core, "try_inputs", reading)
        return zsdg.predict(model, [clean, clean], out=out)

    rows = run_with(lambda: zsdg.predict(model, clean / "dim/red", classes="black", out=out))
    written = csv.DictReader(io.StringIO(out.read_text()))
    assert [row["label"] for row in written] == [row["label"] for row in rows]
    with pytest.raises(zsdg.InputError, match="was edited"):
        run_with(lambda: out.write_text("mine"))
    (partial,) = tmp_path.glob("*.partial")
    assert out.read_text() == "mine" and len(partial.read_text().splitlines()) == 253


def test_a_terminated_run_leaves_nothing_that_looks_complete(model, clean, tmp_path):
    process = subprocess.Popen(
        [*COMMAND, "predict", model, *[clean] * 500, "--out", tmp_path / "labels.csv"]
    )
    while process.poll() is None and not any(path.stat().st_size for path in tmp_path.iterdir()):
        time.sleep(0.02)
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]


def test_work_goes_on_with_a_full_cache(clean, small, towers, tmp_path):
    def tiny_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    line = ["train", clean, *flags(small | {"backbone": towers, "changes": {"min_steps": 5}})]
    done = in_new_process(
        *line, preexec_fn=tiny_files, env=os.environ | {"ZSDG_CACHE": str(tmp_path)}
    )
    assert done.returncode == 0 and "going on without the cache" in done.stderr


def test_work_goes_on_without_a_cache(clean, towers, small, monkeypatch, tmp_path):
    expected = zsdg.predict("zero-shot", clean, classes="red,blue", backbone=towers)

    def deleting():
        for path in sorted(clean.glob("*/*/*")) * 2:
            yield path
            shutil.rmtree(tmp_path / "cache", ignore_errors=True)

    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path / "cache"))
    assert (
        zsdg.predict("zero-shot", deleting(), classes="red,blue", backbone=towers) == expected * 2
    )
    (tmp_path / "cache").touch()  # so that nothing can be written there, even by an administrator
    assert zsdg.predict("zero-shot", clean, classes="red,blue", backbone=towers) == expected
    assert zsdg.train(clean, **small)["validation"] > 50
