"""The `best` recipe on a frozen backbone: its last layers, and focused class vectors."""

import pytest
import torch
from made import CLASSES, scores

import zsdg
from zsdg.semantic.focus import everyday_things

HELD_OUT = dict(unseen="cyan,yellow", device="cpu")
WIDTH = 16


@pytest.fixture(scope="module")
def apart(tmp_path_factory):
    """A tiny image model and a tiny text encoder that know nothing of each other."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    root, words = tmp_path_factory.mktemp("apart"), ["[PAD]", "[UNK]", "black", *CLASSES]
    words += sorted({name.lower() for name in everyday_things()} - set(words))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")
    fast.save_pretrained(root / "text")
    torch.manual_seed(0)
    size = dict(hidden_size=WIDTH, num_attention_heads=2)
    text = transformers.BertConfig(
        vocab_size=len(words), num_hidden_layers=1, intermediate_size=32, **size
    )
    transformers.BertModel(text).save_pretrained(root / "text")
    vision = transformers.Dinov2Config(num_hidden_layers=4, image_size=16, patch_size=8, **size)
    transformers.Dinov2Model(vision).save_pretrained(root / "image")
    processor = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    processor.save_pretrained(root / "image")
    return dict(backbone=str(root / "image"), vectors=str(root / "text"))


def test_a_saved_model_reads_images_and_names_as_in_training(clean, apart, tmp_path):
    options = dict(target="dark", **apart, **HELD_OUT)
    fast = zsdg.train(clean, **options).model.method  # fills the cache with the output alone
    best = zsdg.train(clean, recipe="best", out=tmp_path, **options)
    assert (fast.spec.shape, best.model.method.spec.shape) == ((WIDTH,), (2 * 2 * WIDTH,))
    assert best["dg"] > 90
    assert scores(zsdg.evaluate(tmp_path, clean, device="cpu")) == scores(best)
    opened = zsdg.load_model(tmp_path)
    black = opened.unseen_vectors(["black"], {})
    assert torch.equal(opened.method.place(black), best.model.method.place(black))
    assert not torch.allclose(opened.method.place(black), fast.place(black), atol=0.01)


def test_a_sweep_gives_each_method_its_own_features(clean, apart, tmp_path):
    options = dict(recipe="best", **apart, **HELD_OUT)
    zsdg.sweep(clean, methods="s-agg,socher", targets="dark", out=tmp_path, **options)
    for row in zsdg.report(tmp_path)["rows"]:
        alone = zsdg.train(clean, method=row["method"], target="dark", **options)
        assert (row["dg"], row["zsdg"]) == (alone["dg"], alone["zsdg"])


def test_word_vectors_and_vision_language_models_are_taken_as_they_are(
    clean, apart, vectors, towers
):
    for options in (apart | dict(vectors=vectors), dict(backbone=towers, method="s-agg")):
        method = zsdg.train(clean, recipe="best", **options, **HELD_OUT).model.method
        assert method.focus is None
    assert method.spec.shape == (WIDTH,)
