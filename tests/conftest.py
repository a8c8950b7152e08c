import gc
import json
import os
import shutil

import pytest
import torch
from made import CLASSES, QUICK, write_tree, write_vectors

import zsdg
from zsdg.cli import main
from zsdg.semantic.classes import EVERYDAY

# The test processes run side by side, and so do the commands that they start.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
gc.set_threshold(100_000)  # as the command line does, for the same reason
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True, scope="session")
def cache(tmp_path_factory):
    os.environ["ZSDG_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    return write_vectors(tmp_path_factory.mktemp("vectors") / "colours.txt")


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """A folder of images that no test may change."""
    return write_tree(tmp_path_factory.mktemp("data") / "colours")


@pytest.fixture
def tree(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "colours")


@pytest.fixture(scope="session")
def small(vectors):
    """Options for a run that takes a fraction of a second."""
    return dict(backbone="small", vectors=vectors, changes=QUICK, device="cpu")


@pytest.fixture(scope="session")
def model(clean, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "model"
    zsdg.train(clean, target="dark", unseen="cyan,yellow", out=folder, **small)
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command; give its status, its JSON (or text) and its stderr."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return status, json.loads(out) if out and "--json" in arguments else out, err

    return run


@pytest.fixture(scope="session")
def towers(tmp_path_factory):
    """A tiny vision-language model with random weights, saved like a real one."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import (
        PreTrainedTokenizerFast,
        SiglipConfig,
        SiglipImageProcessor,
        SiglipModel,
    )

    folder = tmp_path_factory.mktemp("towers") / "tiny-siglip"
    words = ["[PAD]", "[UNK]", "a", "photo", "of", "an", "image", ".", *CLASSES]
    words += [*EVERYDAY, "black", "dark"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="[PAD]", model_input_names=["input_ids"]
    ).save_pretrained(folder)
    size = dict(hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
    text = dict(
        vocab_size=len(words), max_position_embeddings=10, bos_token_id=None, eos_token_id=None
    )
    torch.manual_seed(0)
    config = SiglipConfig(
        text_config=size | text, vision_config=size | dict(image_size=16, patch_size=8)
    )
    SiglipModel(config).save_pretrained(folder)
    SiglipImageProcessor(size={"height": 16, "width": 16}).save_pretrained(folder)
    return str(folder)
