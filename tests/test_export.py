"""The ONNX file gives what `predict` does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from made import QUICK
from PIL import Image

import zsdg
from zsdg.methods.registry import all_methods
from zsdg.networks.backbones import open_backbone
from zsdg.siglip import int8

GUIDE = Path(__file__).parent.parent / "nbs/guides/05_export.ipynb"


def pictures(height, width):
    """Smooth ones, which differ from corner to corner."""
    corners = np.random.default_rng(height).integers(256, size=(3, 2, 2, 3), dtype=np.uint8)
    return np.stack([Image.fromarray(each).resize((width, height)) for each in corners])


def assert_agrees(file, model, within=0.02, **options):
    session = onnxruntime.InferenceSession(file)
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for images in (pictures(50, 71), pictures(300, 90)[:1], pictures(9, 9)):
        scores, none = session.run(["scores", "none_of_these"], {"image": images})
        rows = zsdg.predict(model, list(images), top=99, **options)
        expected = [{rank["label"]: rank["score"] for rank in row["top"]} for row in rows]
        assert np.allclose(scores, [[own[name] for name in names] for own in expected], atol=within)
        assert np.allclose(none, [row["none_of_these"] for row in rows], atol=within)
    return names


# One name for each class of method; the others differ from these only in their losses.
KINDS = {kind: name for name, (kind, _) in all_methods().items() if not kind.aligned}


@pytest.mark.parametrize("method", KINDS.values())
def test_every_kind_of_method(method, clean, small, tmp_path):
    method = method if f"s-{method}" not in all_methods() else f"s-{method}"
    changes = {} if method in ("ridge", "socher") else QUICK | {"min_steps": 20}
    options = small | dict(method=method, unseen="cyan,yellow", changes=changes)
    model = zsdg.train(clean, **options).model
    zsdg.export(model, out=tmp_path / "model.onnx")
    assert len(assert_agrees(tmp_path / "model.onnx", model)) == 7


@pytest.mark.parametrize("limit", [int8.SAFE, 127])
def test_a_taught_model_leaves_its_images_behind(limit, clean, towers, tmp_path, monkeypatch):
    model = zsdg.teach("zero-shot", clean / "dim", unlabelled=clean / "dark", backbone=towers).model
    monkeypatch.setattr("zsdg.model.export.largest_weight", lambda: limit)
    file, classes = tmp_path / "model.onnx", ["red", "black", "Blue"]
    assert zsdg.export(model, out=file, classes=classes)["classes"] == ["Blue", "red", "black"]
    assert_agrees(file, model, 0.1, classes=classes)
    memory, shapes = model.method.memory, [t.dims for t in onnx.load(file).graph.initializer]
    assert len(memory.features) == len(memory.unlabelled) == 42
    assert not any(42 in shape for shape in shapes)
    assert b".py" not in file.read_bytes()


def test_exact_keeps_floats(towers, tmp_path):
    options = dict(classes="red,black", backbone=towers, exact=True)
    zsdg.export("zero-shot", out=tmp_path / "model.onnx", **options)
    assert_agrees(tmp_path / "model.onnx", "zero-shot", **options)
    assert b"MatMulInteger" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("finetune", [False, True])
def test_a_backbone_that_crops(finetune, clean, vectors, tmp_path):
    import timm

    torch.manual_seed(0)
    network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    options = dict(backbone=str(tmp_path), vectors=vectors, finetune=finetune)
    model = zsdg.train(clean, changes={"epochs": 0, "min_steps": 20}, **options).model
    zsdg.export(model, out=tmp_path / "model.onnx")
    assert_agrees(tmp_path / "model.onnx", model)

    open_backbone(str(tmp_path)).processor.data_config["crop_pct"] = 0.5
    with pytest.raises(zsdg.InputError, match="can't be exported"):
        zsdg.export(model, out=tmp_path / "model.onnx")


def test_another_file_is_not_replaced(model, tmp_path, cli):
    (tmp_path / "own.onnx").write_text("somebody's")
    for name, cause in (("own.onnx", "--force"), ("model.txt", ".onnx")):
        status, _, message = cli("export", model, "--out", tmp_path / name)
        assert status == 2 and cause in message
    assert (tmp_path / "own.onnx").read_text() == "somebody's"


EXPORT_AND_FORK = """import multiprocessing, sys, torch, zsdg
zsdg.export(sys.argv[1], out="model.onnx")
learn = lambda: torch.zeros((), requires_grad=True).backward()
if not torch.cuda.is_available():  # as a sweep does
    learn()
    (worker := multiprocessing.get_context("fork").Process(target=learn)).start()
    worker.join()
    sys.exit(worker.exitcode)"""


def test_an_export_leaves_workers_able_to_train_and_is_served_without_pytorch(
    model, clean, tmp_path
):
    subprocess.run([sys.executable, "-c", EXPORT_AND_FORK, model], cwd=tmp_path, check=True)
    cells = ("".join(cell["source"]) for cell in json.loads(GUIDE.read_text())["cells"])
    service = (
        next(c for c in cells if "InferenceSession" in c).split("```python")[1].split("```")[0]
    )
    image = clean / "dark/red/p0.png"
    script = f"""import sys; sys.modules["torch"] = None
{service}
import io
request = {{"wsgi.input": io.BytesIO(open(sys.argv[1], "rb").read()), "CONTENT_LENGTH": "9999"}}
print(app(request, lambda *_: None)[0].decode())"""
    printed = subprocess.check_output([sys.executable, "-c", script, image], cwd=tmp_path)
    assert json.loads(printed)["label"] == zsdg.predict(model, image)[0]["label"] == "red"


@pytest.mark.parametrize(
    ("classify", "cause"),
    [
        (lambda self, z: self.head(z.view(len(z), -1)), r"x\.shape\[0\]"),
        (lambda self, z: self.head(z if z.sum() > 0 else -z), "branch"),
    ],
)
def test_what_cant_be_followed_is_refused(classify, cause, model, tmp_path, monkeypatch):
    monkeypatch.setattr("zsdg.methods.agg.Agg.classify", classify)
    with pytest.raises(zsdg.InputError, match=cause):
        zsdg.export(model, out=tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
