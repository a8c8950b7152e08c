"""Pretrained models and the feature cache."""

import copy
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from made import COMMAND, scores

import zsdg
from zsdg.cache import Store
from zsdg.data.images import open_image
from zsdg.data.loading import digests
from zsdg.networks import backbones
from zsdg.networks.backbones import FeatureReader, Tower, _loaded, open_backbone
from zsdg.siglip import int8
from zsdg.siglip.towers import ImageTower

CPU = torch.device("cpu")


def read_features(paths, backbone, device, **options):
    return FeatureReader(backbone, device, **options)(paths, digests(paths))


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """An empty cache, and the size of every batch that a backbone computes."""
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path / "cache"))
    _loaded.cache_clear()
    sizes = []
    for kind in (Tower, ImageTower):

        def counting(self, pixels, *depth, forward=kind.forward):
            sizes.extend([len(pixels)] * len(depth))  # a new tower's trial pass gives no depth
            return forward(self, pixels, *depth)

        monkeypatch.setattr(kind, "forward", counting)
    return sizes


def test_features_are_cached_by_content(clean, tree, towers, computed):
    first = zsdg.train(clean, backbone=towers, target="dark", unseen="cyan,yellow", device="cpu")
    assert (first["config"]["method"], first["config"]["track"]) == ("anchored", "vision-language")
    assert "zero-shot" in str(first) and sum(computed) == 2 * 5 * 6 + 7 * 6
    computed.clear()
    assert scores(
        zsdg.train(tree, backbone=towers, target="dark", unseen="cyan,yellow", device="cpu")
    ) == scores(first)
    assert not computed
    open_image(tree / "dark/red/p0.png").rotate(90).save(tree / "dark/red/p0.png")
    zsdg.train(tree, backbone=towers, target="dark", unseen="cyan,yellow", device="cpu")
    assert computed == [1]


def test_an_interrupted_pass_resumes(clean, towers, computed, monkeypatch):
    paths, counting = sorted(map(str, clean.glob("dim/*/*"))), ImageTower.forward

    def interrupted(*arguments):
        if sum(computed) >= 32:
            raise KeyboardInterrupt
        return counting(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ImageTower, "forward", interrupted)
        read_features(paths, open_backbone(towers), CPU)
    features, _ = read_features(paths, open_backbone(towers), CPU)
    # What other threads had finished ahead of the interrupted one may be computed again.
    assert len(paths) <= sum(computed) < len(paths) + 32 and features.abs().sum(1).all()


def test_two_processes_share_a_cache(clean, towers, computed):
    line = [*COMMAND, "train", clean, "--backbone", towers, "--target=dark", "--device=cpu"]
    processes = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    zsdg.train(clean, backbone=towers, target="dark")
    assert not computed


def test_a_changed_backbone_is_refused_and_a_moved_one_is_not(clean, towers, tmp_path):
    own = shutil.copytree(towers, tmp_path / "own")
    model = zsdg.train(clean, backbone=str(own)).model
    (own / "preprocessor_config.json").write_text(
        (own / "preprocessor_config.json").read_text().replace("0.5", "0.4")
    )
    with pytest.raises(zsdg.InputError, match="was trained with"):
        zsdg.predict(copy.copy(model), clean / "dark/red")
    assert len(zsdg.predict(model, clean / "dark/red", backbone=towers)) == 6


@pytest.mark.parametrize("method", ["zero-shot", "anchored"])
def test_aligned_methods_refuse_other_vectors(clean, towers, vectors, method):
    with pytest.raises(zsdg.InputError, match="towers of one model"):
        zsdg.train(clean, backbone=towers, vectors=vectors, method=method)


def test_a_timm_model_gives_timms_own_features(clean, tmp_path):
    import timm

    network = timm.create_model("test_resnet").eval()
    timm.models.save_for_hf(network, tmp_path, safe_serialization=True)
    network.reset_classifier(0)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    path = str(clean / "dim/red/p0.png")
    features, _ = read_features([path], open_backbone(str(tmp_path)), CPU)
    assert torch.allclose(
        features.float(), network(prepare(open_image(path))[None]), atol=0.05, rtol=0.05
    )


def test_a_dry_run_builds_its_backbone_once(clean, towers, computed, monkeypatch, tmp_path):
    built = []
    monkeypatch.setattr(backbones, "ImageTower", lambda w: built.append(1) or ImageTower(w))
    options = dict(methods="s-agg", changes={"batch_size": 4}, device="cpu")
    zsdg.sweep(clean, backbone=towers, out=tmp_path, dry_run=True, **options)
    assert len(computed) > 1 and len(built) == 1


def test_a_file_that_changes_while_it_is_read_poisons_nothing(tree, towers, computed):
    path, reader = str(tree / "dim/red/p0.png"), FeatureReader(open_backbone(towers), CPU)
    original, keys = (tree / "dim/red/p0.png").read_bytes(), digests([path])
    shutil.copy(tree / "dim/blue/p0.png", path)
    assert "changed while" in reader([path], keys)[1][0]
    assert torch.equal(reader([original])[0], reader([original], keys)[0])


@pytest.mark.parametrize("keep", [0.02, 0.5, 0.99])
def test_a_cut_cache_is_computed_again(clean, towers, computed, tmp_path, keep):
    paths = sorted(map(str, clean.glob("*/*/*")))
    whole, _ = read_features(paths, open_backbone(towers), CPU)
    for file in (tmp_path / "cache").rglob("*.sqlite"):
        os.truncate(file, int(keep * file.stat().st_size))
    assert torch.equal(read_features(paths, open_backbone(towers), CPU)[0], whole)


def test_each_precision_has_its_own_features_and_they_agree(clean, towers, computed):
    paths = sorted(map(str, clean.glob("dim/*/p0.png")))
    tuned, _ = read_features(paths, open_backbone(towers), CPU)
    exact, _ = read_features(paths, open_backbone(towers), CPU, precision="float32")
    assert sum(computed) == 2 * len(paths)
    assert torch.cosine_similarity(tuned.float(), exact.float()).min() > 0.995
    pixels = torch.stack([open_backbone(towers).prepare(open_image(path)) for path in paths])
    assert torch.allclose(exact.float(), open_backbone(towers).tower()(pixels), atol=2e-3)


def test_the_cache_can_be_limited_or_off(clean, towers, computed, monkeypatch, tmp_path):
    paths, stale = [str(clean / "dim/red/p0.png")], tmp_path / "cache/features/old.sqlite"
    stale.parent.mkdir(parents=True)
    stale.write_bytes(bytes(200_000))
    monkeypatch.setenv("ZSDG_CACHE_GB", "0.0001")
    read_features(paths, open_backbone(towers), CPU)
    assert not stale.exists()
    monkeypatch.setenv("ZSDG_CACHE", "off")
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        read_features(paths, open_backbone(towers), CPU)
    assert computed == [1, 1, 1] and os.listdir() == ["cache"]


def test_a_changed_tokenizer_is_refused(clean, towers, tmp_path):
    own = shutil.copytree(towers, tmp_path / "own")
    zsdg.train(clean, backbone=str(own), out=tmp_path / "model")
    tokenizer = json.loads((own / "tokenizer.json").read_text())
    words = tokenizer["model"]["vocab"]
    words["black"], words["dark"] = words["dark"], words["black"]
    (own / "tokenizer.json").write_text(json.dumps(tokenizer))
    with pytest.raises(zsdg.InputError, match=r"differs from it in tokenizer\.json"):
        zsdg.predict(tmp_path / "model", clean / "dark/red", classes="red,black")


def test_without_the_int8_operators_features_are_floats(clean, towers, computed, monkeypatch):
    paths, backbone = [str(clean / "dim/red/p0.png")], open_backbone(towers)
    exact, _ = read_features(paths, backbone, CPU, precision="float32")
    monkeypatch.setattr(torch.ops, "onednn", object(), raising=False)
    monkeypatch.setattr(int8, "largest_weight", int8.largest_weight.__wrapped__)
    assert not backbone.arithmetic("int8", CPU).int8_limit
    features, _ = read_features(paths, backbone, CPU)
    assert torch.cosine_similarity(features.float(), exact.float()) > 0.995


def test_features_are_committed_in_batches(clean, towers, computed, monkeypatch):
    writes, run = [], Store._run
    read_features([str(clean / "dark/red/p0.png")], open_backbone(towers), CPU)
    monkeypatch.setattr("zsdg.cache.time", SimpleNamespace(monotonic=lambda: 0))
    monkeypatch.setattr(Store, "_run", lambda *a: writes.append("INSERT" in a[1]) or run(*a))
    read_features(sorted(map(str, clean.glob("dim/*/*"))), open_backbone(towers), CPU)
    assert sum(computed) == 43 and sum(writes) == 1


@pytest.mark.skipif(not int8.largest_weight(), reason="needs the int8 operators")
def test_new_names_and_images_need_neither_transformers_nor_fastai(clean, towers, tmp_path):
    script = """import sys, zsdg
model = zsdg.teach("zero-shot", sys.argv[1], backbone=sys.argv[2], device="cpu").model
model.predict(sys.argv[1], "red,black")
assert not {"transformers", "fastai", "torchvision", "torch._dynamo"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, clean / "dim", towers], check=True)


def test_a_cut_checkpoint_is_refused(clean, towers, tmp_path):
    own = shutil.copytree(towers, tmp_path / "own")
    os.truncate(own / "model.safetensors", 9000)
    with pytest.raises(zsdg.InputError, match="Get it again"):
        zsdg.predict("zero-shot", clean / "dark/red", classes="red", backbone=own)
