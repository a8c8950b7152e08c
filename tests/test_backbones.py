"""Pretrained models and the feature cache."""

import shutil
import subprocess

import pytest
import torch
from made import COMMAND, scores

import zsdg
from zsdg.data.images import open_image
from zsdg.training.backbones import Backbone, Tower, read_features

CPU = torch.device("cpu")


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """An empty cache, and the size of every batch that a backbone computes."""
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path / "cache"))
    sizes, forward = [], Tower.forward
    monkeypatch.setattr(
        Tower, "forward", lambda self, x, depth: sizes.append(len(x)) or forward(self, x, depth)
    )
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
    paths, counting = sorted(map(str, clean.glob("dim/*/*"))), Tower.forward

    def interrupted(*arguments):
        if len(computed) == 2:
            raise KeyboardInterrupt
        return counting(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Tower, "forward", interrupted)
        read_features(paths, Backbone(towers), CPU)
    features, _ = read_features(paths, Backbone(towers), CPU)
    assert sum(computed) == len(paths) and features.abs().sum(1).all()


def test_two_processes_share_a_cache(clean, towers, computed):
    line = [*COMMAND, "train", clean, "--backbone", towers, "--target=dark", "--device=cpu"]
    processes = [subprocess.Popen(line, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    zsdg.train(clean, backbone=towers, target="dark")
    assert not computed


def test_an_unusable_cache_is_named(clean, towers, cli, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path / "file"))
    status, _, message = cli("train", clean, "--backbone", towers)
    assert status == 2 and "ZSDG_CACHE" in message


def test_a_changed_backbone_is_refused_and_a_moved_one_is_not(clean, towers, tmp_path):
    own = shutil.copytree(towers, tmp_path / "own")
    model = zsdg.train(clean, backbone=str(own)).model
    (own / "preprocessor_config.json").write_text(
        (own / "preprocessor_config.json").read_text().replace("0.5", "0.4")
    )
    with pytest.raises(zsdg.InputError, match="was trained with"):
        zsdg.predict(model, clean / "dark/red")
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
    features, _ = read_features([path], Backbone(str(tmp_path)), CPU)
    assert torch.allclose(
        features.float(), network(prepare(open_image(path))[None]), atol=0.05, rtol=0.05
    )


def test_a_dry_run_builds_its_backbone_once(clean, towers, computed, monkeypatch, tmp_path):
    built, tower = [], Backbone.tower
    monkeypatch.setattr(Backbone, "tower", lambda self: built.append(1) or tower(self))
    options = dict(methods="s-agg", changes={"batch_size": 4}, device="cpu")
    zsdg.sweep(clean, backbone=towers, out=tmp_path, dry_run=True, **options)
    assert len(computed) > 1 and len(built) == 1
