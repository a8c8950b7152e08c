"""Word-vector files, and how names find their vectors."""

import gzip
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from gensim.models import FastText, KeyedVectors, fasttext

import zsdg
from zsdg.semantic import words
from zsdg.semantic.classes import class_vectors

TABLE = {"dog": [1.0, 2.0, 3.0], "café": [0.5, -1.0, 0.0], "sea_turtle": [4.0, 0.0, 1.0]}
TEXT = "".join(f"{token} {' '.join(map(str, vector))}\n" for token, vector in TABLE.items())


def keyed():
    table = KeyedVectors(3)
    table.add_vectors(list(TABLE), np.array(list(TABLE.values()), np.float32))
    return table


def zipped(path, **members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)


def as_torch(path):
    torch.save(torch.tensor(list(TABLE.values())), path, _use_new_zipfile_serialization=False)
    path.with_name("words.txt").write_text("\n".join(TABLE))


WRITERS = {
    "glove.txt": lambda path: path.write_text(TEXT),
    "windows.txt": lambda path: path.write_text(TEXT.replace("\n", "\r\n") + "\r\n", "utf-8-sig"),
    "840B.txt": lambda path: path.write_bytes(
        b". . . 1 1 1\n  2 2 2\n\xff\xfe 3 3 3\n" + TEXT.encode() + b"dog 9 9 9\n"
    ),
    "old-mac.txt": lambda path: path.write_bytes(TEXT.replace("\n", "\r").encode()),
    "conceptnet.txt": lambda path: path.write_text(
        "/c/de/dog 7 7 7\n" + "".join(f"/c/en/{line}" for line in TEXT.splitlines(True))
    ),
    "spaced.bin": lambda path: path.write_bytes(
        b"4 3\n"
        + b"".join(
            t.encode() + b" " + np.float32(v).tobytes() + b"\n"
            for t, v in ({"new york city": [0.1, 0.2, 0.3]} | TABLE).items()
        )
    ),
    "fasttext.vec": lambda path: path.write_text("3 3\n" + TEXT.replace("\n", " \n")),
    "word2vec.bin": lambda path: keyed().save_word2vec_format(str(path), binary=True),
    "word2vec.bin.gz": lambda path: keyed().save_word2vec_format(str(path), binary=True),
    "glove.txt.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode())),
    "glove.zip": lambda path: zipped(path, only=TEXT),
    "small.kv": lambda path: keyed().save(str(path)),
    "large.kv": lambda path: keyed().save(str(path), separately=["vectors"]),
    "dictionary.npy": lambda path: np.save(
        path, {token: np.array(v) for token, v in TABLE.items()}
    ),
    "vectors.txt": as_torch,
}


def look_up(tmp_path, text, names, **options):
    (tmp_path / "v.txt").write_text(text)
    return class_vectors(names, str(tmp_path / "v.txt"), **options)


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_vectors(tmp_path, name):
    WRITERS[name](tmp_path / name)
    found = class_vectors(["Dog", "cafe\u0301", "SeaTurtle"], str(tmp_path / name))
    assert found.vectors.tolist() == list(TABLE.values())


def test_a_fasttext_model(tmp_path):
    model = FastText([["dog", "cat"]], vector_size=4, min_count=1, bucket=10)
    fasttext.save_facebook_model(model, str(tmp_path / "cc.bin"))
    assert np.allclose(class_vectors(["cat"], str(tmp_path / "cc.bin")).vectors[0], model.wv["cat"])


def test_a_zip_of_several_asks_for_one(tmp_path):
    zipped(tmp_path / "6B.zip", a="dog 1 0", b="dog 0 1")
    with pytest.raises(zsdg.InputError, match=r"6B\.zip/a"):
        class_vectors(["dog"], str(tmp_path / "6B.zip"))
    for member in ("6B.zip/b", "6B.zip\\b"):
        assert class_vectors(["dog"], str(tmp_path / member)).vectors.tolist() == [[0, 1]]


def test_phrase_then_joined_form_then_mean(tmp_path):
    text = "ice_cream 1 0\nicecream 2 1\nseesaw 1 1\nsee 1 2\nsaw 3 1\nice 0 3\n"
    found = look_up(tmp_path, text, ["Ice Cream", "see_saw", "IceSaw"])
    assert found.how == ("word ice_cream", "word seesaw", "mean of ice + saw")


def test_unknown_names_are_all_listed_and_partial_ones_noted(tmp_path, capsys):
    with pytest.raises(zsdg.InputError, match=r"yak, emu.*--alias"):
        look_up(tmp_path, TEXT, ["yak", "dog", "emu"])
    look_up(tmp_path, TEXT, ["prairie dog"])
    assert "no vector for prairie" in capsys.readouterr().err


def test_two_classes_with_one_vector(tmp_path):
    with pytest.raises(zsdg.InputError, match="'dog' and 'prairie dog'"):
        look_up(tmp_path, TEXT, ["dog", "prairie dog"])


def test_exact_case_comes_first(tmp_path):
    assert look_up(tmp_path, "apple 1 0\nApple 0 1\n", ["Apple"]).vectors.tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x89PNG\r\n" + bytes(range(256)),
        b"<html>\n<p>Not found</p>\n</html>",
        b"a,1,2\nb,3,4\n",
    ],
)
def test_an_unknown_format_lists_the_known_ones(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(zsdg.InputError, match="GloVe or word2vec"):
        class_vectors(["dog"], str(tmp_path / "v.txt"))


@pytest.mark.parametrize("row", ["cat 1 2\nfox 1 2 3", "cat 1 nan 2", "cat 0 0 0", "cat 1.5"])
def test_a_bad_row_is_named_by_file_and_line(tmp_path, row):
    with pytest.raises(zsdg.InputError, match=r"v\.txt.*line 4"):
        look_up(tmp_path, TEXT + row, ["cat"])


def test_a_file_shorter_than_its_header_says(tmp_path):
    with pytest.raises(zsdg.InputError, match="3 of 9 rows"):
        look_up(tmp_path, "9 3\n" + TEXT, ["dog"])


def test_a_file_is_parsed_once(tmp_path, monkeypatch):
    first = look_up(tmp_path, TEXT, ["dog"])
    monkeypatch.setattr(words, "_entries", None)
    assert torch.equal(class_vectors(["dog"], str(tmp_path / "v.txt")).vectors, first.vectors)


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "v.kv").write_bytes(pickle.dumps(Trap()))
    np.save(tmp_path / "v.npy", {"dog": Trap()})
    torch.save(Trap(), tmp_path / "vectors.txt")
    for name in ("v.kv", "v.npy", "vectors.txt"):
        with pytest.raises(zsdg.InputError):
            class_vectors(["dog"], str(tmp_path / name))
    assert not (tmp_path / "ran").exists()


def test_a_missing_sidecar_is_named(tmp_path):
    WRITERS["large.kv"](tmp_path / "v.kv")
    (tmp_path / "v.kv.vectors.npy").unlink()
    with pytest.raises(zsdg.InputError, match=r"v\.kv\.vectors\.npy"):
        class_vectors(["dog"], str(tmp_path / "v.kv"))


def test_predicting_with_other_vectors_is_refused(model, clean, vectors, tmp_path):
    (tmp_path / "moved.txt").write_bytes(vectors.read_bytes())
    assert zsdg.predict(
        model, clean / "dark/red", classes="red,black", vectors=str(tmp_path / "moved.txt")
    )
    (tmp_path / "other.txt").write_text(vectors.read_text().replace(" 1\n", " 2\n"))
    with pytest.raises(zsdg.InputError, match="was trained with"):
        zsdg.predict(model, clean / "dark/red", vectors=str(tmp_path / "other.txt"))


def test_a_fasttext_kv_file_is_not_read_as_half_of_its_vectors(tmp_path):
    model = FastText([["dog", "cat"]], vector_size=4, min_count=1, bucket=10)
    model.wv.save(str(tmp_path / "cc.kv"))
    with pytest.raises(zsdg.InputError, match=r"fastText.*\.vec"):
        class_vectors(["cat"], str(tmp_path / "cc.kv"))


@pytest.mark.parametrize("suffix", ["float32", "json"])
def test_a_cut_cache_of_vectors_is_made_again(tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path / "cache"))
    first = look_up(tmp_path, TEXT, ["dog"])
    os.truncate(next(tmp_path.glob(f"cache/words/*.{suffix}")), 12)
    assert torch.equal(look_up(tmp_path, TEXT, ["dog"]).vectors, first.vectors)
