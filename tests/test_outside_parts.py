"""Hub models and devices that are incomplete, or not what they seem."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from made import colours

import zsdg
from zsdg import hub
from zsdg.devices import pick_device
from zsdg.semantic.encoders import encode

SIZE = dict(hidden_size=16, num_attention_heads=2, num_hidden_layers=1, intermediate_size=32)


@pytest.fixture
def encoder(towers, tmp_path):
    """A tiny sentence model, and a function that writes its settings."""
    transformers.AutoTokenizer.from_pretrained(
        towers, model_input_names=["input_ids", "attention_mask"]
    ).save_pretrained(tmp_path)
    transformers.BertModel(transformers.BertConfig(vocab_size=50, **SIZE)).save_pretrained(tmp_path)

    def configure(pooling, *more, **files):
        kinds = ("Transformer", "Pooling", *more)
        steps = [
            {"path": f"{n}_{kind}" * bool(n), "type": f"models.{kind}"}
            for n, kind in enumerate(kinds)
        ]
        (tmp_path / "1_Pooling").mkdir(exist_ok=True)
        for name, content in {"modules": steps, "1_Pooling/config": pooling, **files}.items():
            (tmp_path / f"{name}.json").write_text(json.dumps(content))
        return str(tmp_path)

    return configure


def test_both_ways_to_write_the_pooling_are_read(encoder):
    old, new, mean = (
        encode(["a red photo"], encoder(pooling))[0].tolist()
        for pooling in (
            {"pooling_mode_cls_token": True},
            {"pooling_mode": "cls"},
            {"pooling_mode": "mean"},
        )
    )
    assert old == new != mean


@pytest.mark.parametrize(
    ("pooling", "more", "files", "named"),
    [
        ({"pooling_mode": "lasttoken"}, [], {}, "lasttoken pooling"),
        (
            {"pooling_mode_max_tokens": True, "pooling_mode_mean_tokens": True},
            [],
            {},
            "max and mean",
        ),
        ({}, ["Dense"], {}, "Dense module"),
        ({}, [], {"config_sentence_transformers": {"default_prompt_name": "query"}}, "a prompt"),
    ],
)
def test_steps_that_are_not_reproduced_are_refused(encoder, pooling, more, files, named):
    with pytest.raises(zsdg.InputError, match=named):
        encode(["red"], encoder(pooling, *more, **files))


@pytest.mark.parametrize(
    "lost", ["tokenizer.json", "preprocessor_config.json", "a shard", "a weight"]
)
def test_half_a_model_is_refused(towers, tmp_path, lost):
    folder = shutil.copytree(towers, tmp_path / "half")
    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    if lost == "a shard":
        (folder / "model.safetensors").rename(folder / "model-00001-of-00002.safetensors")
    elif lost == "a weight":
        safetensors.torch.save_file(
            {k: v for k, v in weights.items() if "fc1" not in k}, folder / "model.safetensors"
        )
    else:
        (folder / lost).unlink()
    with pytest.raises(zsdg.InputError, match=r"can't be used as .*(has no|lacks the weights)"):
        zsdg.train(colours(), backbone=str(folder))


def test_half_a_download_is_finished_and_a_gate_is_explained(towers, tmp_path, monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    half = shutil.copytree(towers, tmp_path / "half")
    (half / "tokenizer.json").unlink()

    def download(name, local_files_only, **_):
        if name == "some/gated":
            raise OSError if local_files_only else GatedRepoError.__new__(GatedRepoError)
        return half if local_files_only else towers

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert str(hub.locate("some/model", text=True)[0]) == towers
    with pytest.raises(zsdg.InputError, match=r"gated.*HF_TOKEN"):
        hub.locate("some/gated")


@pytest.mark.parametrize("kind", ["ViTMAE", "IJepa", "Siglip2Vision", "T5", "open_clip"])
def test_a_backbone_that_cannot_be_driven_gets_one_refusal(kind, vectors, tmp_path):
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    if kind == "open_clip":
        (tmp_path / "open_clip_config.json").write_text("{}")
    else:
        sizes = (
            dict(d_model=8, d_ff=8, num_layers=1, vocab_size=9)
            if kind == "T5"
            else SIZE | dict(image_size=16, patch_size=8)
        )
        config = getattr(transformers, f"{kind}Config")(**sizes)
        getattr(transformers, f"{kind}Model")(config).save_pretrained(tmp_path)
        processor = (
            transformers.Siglip2ImageProcessor(patch_size=8) if "Siglip" in kind else processor
        )
        processor.save_pretrained(tmp_path)
    with pytest.raises(zsdg.InputError, match="can't be used as a backbone"):
        zsdg.train(colours(), backbone=str(tmp_path), vectors=vectors)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_does_not_work_is_passed_over(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert pick_device().type == "cpu" and "so the CPU is used" in capsys.readouterr().err
    with pytest.raises(zsdg.InputError, match="--device cpu"):
        pick_device("cuda")


def test_another_weights_file_locks_no_model_out(towers, clean, tmp_path):
    own = shutil.copytree(towers, tmp_path / "own")
    zsdg.train(clean, backbone=str(own), out=tmp_path / "model")
    expected = zsdg.predict(tmp_path / "model", clean / "dim/red", classes="red,black")
    (own / "open_clip_model.safetensors").write_text("for another library")
    assert zsdg.predict(tmp_path / "model", clean / "dim/red", classes="red,black") == expected


def test_an_earlier_model_that_counted_such_a_file_still_opens(clean, tmp_path):
    released = Path(__file__).parent / "released/methods-v1"
    own = shutil.copytree(released / "tiny-siglip", tmp_path / "own")
    model = shutil.copytree(released / "anchored", tmp_path / "model")
    (own / "other.safetensors").write_text("for another library")
    manifest = json.loads((model / "model.json").read_text())
    for part in ("backbone", "vectors"):
        manifest[part]["digest"] = hub.model_digest(own, sorted(own.glob("*.safetensors")))
    (model / "model.json").write_text(json.dumps(manifest))
    assert len(zsdg.predict(model, clean / "dim/red", classes="red,black", backbone=own)) == 6


def test_a_cached_encoder_without_its_pooling_files_is_completed(encoder, tmp_path, monkeypatch):
    whole = Path(encoder({"pooling_mode": "cls"}))
    half = shutil.copytree(
        whole,
        tmp_path.with_name("half"),
        ignore=shutil.ignore_patterns("modules.json", "1_Pooling"),
    )
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, local_files_only, **_: half if local_files_only else whole,
    )
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: ["modules.json"])
    assert hub.locate("some/encoder", text=True)[0] == whole
    monkeypatch.setattr("huggingface_hub.list_repo_files", lambda *_, **__: ["config.json"])
    assert hub.locate("some/encoder", text=True)[0] == half
    monkeypatch.setattr("huggingface_hub.list_repo_files", None)  # the answer is remembered
    assert hub.locate("some/encoder", text=True)[0] == half
