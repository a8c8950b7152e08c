"""Folders and tables as people keep them, and what must not leak out of them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from made import put
from PIL import Image

import zsdg
from zsdg.data.benchmarks import load_data

THREE = ("blue", "green", "red")


@pytest.fixture
def lay(tmp_path):
    """Put images into folders under `data`, in which {} stands for each class."""
    random = np.random.default_rng(0)

    def lay_out(folders):
        placed = [
            (path, name)
            for pattern, count in folders.items()
            for name in THREE
            for path in put(tmp_path / "data" / pattern.format(name), name, count, random)
        ]
        return tmp_path / "data", placed

    return lay_out


def summary(found):
    assert found["classes"] == list(THREE)
    return len(found["domains"]), found["images"], list(found["splits"].values())


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ({"{}": 2}, (1, 6, [0, 0, 0, 0])),
        ({"Training/{}": 3, "valid/{}": 2, "TEST/{}": 1}, (1, 18, [9, 6, 3, 0])),
        ({"{}/train": 3, "{}/test": 1}, (1, 12, [9, 0, 3, 0])),
        (
            {"seg_train/seg_train/{}": 2, "seg_test/seg_test/{}": 1, "seg_pred": 1},
            (1, 9, [6, 0, 3, 0]),
        ),
        ({"a/train/{}": 2, "a/dev/{}": 1, "b/train/{}": 2, "b/dev/{}": 1}, (2, 18, [12, 6, 0, 0])),
        ({"train/a/{}": 2, "train/b/{}": 2, "test/a/{}": 1}, (2, 15, [12, 0, 3, 0])),
        (
            {"a/train/{}": 2, "a/crossval/{}": 1, "a/full/{}": 3, "a/test/{}": 1},
            (1, 12, [6, 3, 3, 0]),
        ),
        ({"train/{}/images": 2, "test/images": 1}, (1, 6, [6, 0, 0, 3])),
        ({"a/{}": 2, "b/{}": 2, "test/{}": 1}, (3, 15, [0, 0, 3, 0])),
        ({"{}": 2, "test/{}": 1}, (1, 9, [0, 0, 3, 0])),
        ({"set/set/{}": 9, "figures": 1}, (1, 27, [0, 0, 0, 0])),
        ({"{}": 9, "red/from phone": 1}, (1, 30, [0, 0, 0, 0])),
        ({"{}/photo": 2, "{}/sketch": 2}, (2, 12, [0, 0, 0, 0])),
        ({"{}": 2, "{}/@eaDir/thumbs": 1, "$RECYCLE.BIN/{}": 1}, (1, 6, [0, 0, 0, 0])),
    ],
    ids=str,
)
def test_each_level_is_understood(lay, vectors, folders, expected):
    assert summary(zsdg.check(lay(folders)[0], vectors=vectors)) == expected


def test_what_cannot_be_told_is_asked(lay, vectors):
    root, _ = lay({"{0}/shoot of {0}": 2})
    with pytest.raises(zsdg.InputError, match="--layout class"):
        zsdg.check(root, vectors=vectors)
    assert summary(zsdg.check(root, vectors=vectors, layout="class"))[:2] == (1, 6)


def test_what_is_left_out_is_counted_and_a_broken_link_stops_a_run(lay, small):
    root, placed = lay({"{}": 12})
    (root / "red/clip.mp4").write_text("film")
    shutil.copy(placed[0][0], root / "cover.png")
    placed[1][0].rename(placed[1][0].with_suffix(""))
    (root / "more").symlink_to(root / "unmounted")
    found = zsdg.check(root, vectors=small["vectors"])
    assert found["left_out"] == {
        "files that are not images": 1,
        "images that are in no class folder": 1,
    }
    assert found["images"] == 36 and not found["ready"]
    with pytest.raises(zsdg.InputError, match=r"more \(a broken link\)"):
        zsdg.train(root, **small)


def test_one_class_is_not_ready_and_a_folder_is_not_taken_for_a_named_set(
    lay, vectors, cli, monkeypatch
):
    root, _ = lay({"sample/red": 2})
    assert not zsdg.check(root / "sample", vectors=vectors)["ready"]
    monkeypatch.chdir(root)
    status, _, message = cli("check", "sample")
    assert status == 2 and "./sample" in message


TABLES = {
    "plain.csv": lambda rows: "path,label\n" + "".join(f"images/{p},{c}\n" for p, c in rows),
    "excel.csv": lambda rows: (
        "\ufeffMy list;\r\n;\r\nFile Name;Class\r\n"
        + "".join(f"C:\\me\\images\\{p}; {c} \r\n" for p, c in rows)
    ),
    "kaggle.tsv": lambda rows: "id\tlabel\n" + "".join(f"{p[:-4]}\t{c}\n" for p, c in rows),
    "rows.jsonl": lambda rows: "".join(
        json.dumps({"image": f"images/{p}", "label": c}) + "\n" for p, c in rows
    ),
    "images/metadata.csv": lambda rows: (
        "file_name,label\n" + "".join(f"{p},{c}\n" for p, c in rows)
    ),
    "images/_classes.csv": lambda rows: (
        "filename, blue, green, red\n"
        + "".join(f"{p}, {', '.join(str(int(c == n)) for n in THREE)}\n" for p, c in rows)
    ),
}


@pytest.mark.parametrize("name", [*TABLES, "frame"])
def test_every_table_gives_the_same_labels(lay, name):
    root, placed = lay({"images": 2})
    if name == "frame":
        data, _ = load_data(pd.DataFrame(placed, columns=["path", "label"]))
    else:
        (root / name).write_text(TABLES[name]([(path.name, label) for path, label in placed]))
        data, _ = load_data(root if "/" in name else root / name)
    found = zip(data.images, (data.class_names[label] for label in data.label), strict=True)
    assert sorted(found) == sorted((str(path), label) for path, label in placed)


def test_a_tables_splits_and_conflicts(lay):
    _, placed = lay({"images": 3})
    frame = pd.DataFrame(placed, columns=["path", "label"]).assign(
        split=["train", "Valid", "test"] * 3
    )
    data, _ = load_data(pd.concat([frame, frame[:1].assign(split="test")]))
    assert [data.train.sum(), data.validation.sum(), data.reserved.sum()] == [2, 3, 4]
    with pytest.raises(zsdg.InputError, match="is both 'blue' and 'red'"):
        load_data(pd.concat([frame, frame[:1].assign(label="red")]))
    with pytest.raises(zsdg.InputError, match="'fold 2' under 'split' is no split"):
        load_data(frame.assign(split="fold 2"))


def test_a_test_split_is_scored_and_never_trained_on(lay, small):
    root, _ = lay({"a/train/{}": 6, "a/val/{}": 2, "b/test/{}": 2})
    for path in root.glob("b/test/red/*"):  # so that the test score can't be mistaken for another
        path.rename(root / "b/test/blue" / path.name)
    result = zsdg.train(root, **small)
    assert (result["training_images"], result["validation"], result["test"]) == (18, 100, 75)
    assert zsdg.evaluate(result.model, root)["test"] == 75
    assert zsdg.train(root, subsample="2,1,1", **small)["training_images"] == 6


@pytest.mark.parametrize(("source", "copy"), [("test", "train"), ("val", "train"), ("test", "val")])
def test_a_copy_in_another_format_keeps_one_role(lay, small, source, copy):
    root, _ = lay({"train/{}": 4, "val/{}": 2, "test/{}": 2})
    for path in root.glob(f"{source}/*/*"):
        Image.open(path).save(root / copy / path.parent.name / f"{path.stem}.bmp")
    result = zsdg.train(root, **small)
    assert (result["training_images"], result["duplicates"]) == (12, 6)


def test_evaluate_leaves_out_what_was_trained_on(lay, small, tmp_path):
    root, _ = lay({"a/{}": 4})
    model = zsdg.train(root, subsample="3,0,0", **small).model
    for path in root.glob("*/*/*"):
        (place := tmp_path / "elsewhere" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(place / f"{path.stem}.tif")
    result = zsdg.evaluate(model, tmp_path / "elsewhere")
    assert (result["images"], result["trained_on"]) == (3, 9)
    with pytest.raises(zsdg.InputError, match="only images that the model was trained on"):
        zsdg.evaluate(zsdg.train(root, **small).model, root)
