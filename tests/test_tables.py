"""Tables of images: one root, the right columns, and labels that are no classes."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from made import flags, put

import zsdg
from zsdg.data.benchmarks import load_data

THREE = ("blue", "green", "red")


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Put two images of each class at a pattern, in which {c} is the class and {n} counts from 1."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)

    def place_at(pattern):
        rows = []
        for number, name in enumerate(sorted(THREE * 2), 1):
            path = tmp_path / pattern.format(c=name, n=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            put(tmp_path, name, 1, random)[0].rename(path)
            rows.append({"path": pattern.format(c=name, n=number), "label": name})
        return pd.DataFrame(rows)

    return place_at


def read(frame, name="list.csv", **options):
    frame.to_csv(name, index=False)
    return load_data(name, **options)[0]


def rows(data):
    return sorted(zip(map(str, data.images), np.array(data.class_names)[data.label], strict=True))


def expected(frame):
    return sorted(zip(frame["path"], frame["label"], strict=True))


@pytest.mark.parametrize("prefix", ["", "/home/me/", "D:\\sets\\"])
def test_a_missing_file_is_never_replaced_by_a_namesake(place, tmp_path, prefix):
    frame = pd.concat([place("sketch/{c}/{n}.png"), place("cartoon/{c}/{n}.png")])
    frame["path"] = prefix + frame["path"]
    (tmp_path / "sketch/blue/1.png").unlink()
    with pytest.raises(zsdg.InputError, match=r"1 listed.*sketch/blue/1\.png"):
        read(frame)
    shutil.rmtree("sketch")
    with pytest.raises(zsdg.InputError, match="no labelled image"):
        read(frame[:6])


def test_ids_that_train_and_test_share(place, tmp_path):
    frame, _ = place("train/{n:03}.png"), place("test/{n:03}.png")
    ids = pd.DataFrame({"id": range(1, 7), "label": frame["label"]})
    assert rows(read(ids, "train.csv")) == expected(frame)
    with pytest.raises(zsdg.InputError, match="train; give their folder with --root"):
        read(ids)
    assert rows(read(ids, root="train")) == expected(frame)
    (tmp_path / "train/002.png").unlink()
    assert len(read(ids, "train.csv", skip_broken=True).label) == 5


def test_unique_names_may_lie_in_several_folders(place):
    frame = pd.concat([place("images_part_1/a{n}.png"), place("images_part_2/b{n}.png")])
    assert rows(read(frame.assign(path=frame["path"].str[-6:-4]))) == expected(frame)
    with pytest.raises(zsdg.InputError, match="parts of a set"):
        load_data(".")
    assert load_data(".", layout="class")[0].class_names == ("images_part_1", "images_part_2")


def test_columns_are_joined_and_reach_every_command(place, cli, small):
    frame = pd.concat([place("north/IMG_{n}.png"), place("south/IMG_{n}.png")])
    traps = frame["path"].str.split("/", expand=True).set_axis(["Folder", "File"], axis=1)
    with pytest.raises(zsdg.InputError, match="--columns path=Folder/File"):
        read(traps.assign(Animal=frame["label"]))
    columns = "path=Folder/File,label=animal,domain=Folder"
    data = load_data("list.csv", columns=columns)[0]
    assert rows(data) == expected(frame) and data.domain_names == ("north", "south")
    line = ["list.csv", "--columns", columns, "--json"]
    assert cli("check", *line, "--vectors", small["vectors"])[1]["images"] == 12
    assert (
        cli("train", *line, *flags(small), "--target=south", "--out=m")[1]["training_images"] == 6
    )
    assert cli("evaluate", "m", *line)[1]["images"] == 6
    assert (
        "choose from Animal"
        in cli("check", "list.csv", "--columns=path=Folder/File,label=Animl")[2]
    )
    assert "describes a table" in cli("check", "sample", "--columns", columns)[2]


@pytest.mark.parametrize(
    ("column", "values", "counts"),
    [
        ("dataset", ["clinic a", "clinic b"] * 3, [6, 0, 0]),
        ("set", ["Duplo"] * 6, [6, 0, 0]),
        ("Usage", ["Training", "PublicTest"] * 3, [3, 0, 3]),
        ("is_valid", [0.0, 1.0] * 3, [3, 3, 0]),
        ("is_test", [False, False, True] * 2, [4, 0, 2]),
        ("name", list("uvwxyz"), [6, 0, 0]),
    ],
)
def test_a_columns_values_decide_what_it_is(place, column, values, counts):
    frame = place("images/{n}.png")
    data = read(pd.DataFrame({column: values, "id": range(1, 7), "class": frame["label"]}))
    assert [data.train.sum(), data.validation.sum(), data.reserved.sum()] == counts
    assert rows(data) == expected(frame)


def test_a_column_that_is_partly_splits_is_asked_about(place):
    frame = place("{n}.png").assign(usage=["Casual", "Testing"] * 3)
    with pytest.raises(zsdg.InputError, match="split= for none"):
        read(frame)
    assert read(frame, columns={"split": None}).train.all()


def test_attributes_are_not_classes(place):
    frame = place("data/{c}/{n}.png")
    marks = pd.DataFrame(
        {"file_name": frame["path"].str[5:], "dark": [1, 0, 0] * 2, "wet": [0, 1, 0] * 2}
    )
    with pytest.raises(zsdg.InputError, match="no column of labels"):
        read(marks, "data/metadata.csv")
    assert load_data("data")[0].class_names == THREE
    assert load_data("data", columns="label=dark/wet")[0].counts().tolist() == [[2, 2]]


def test_a_table_without_labels_still_gives_its_splits(place):
    frame = place("data/{c}/{n}.png")
    splits = pd.DataFrame({"file_name": frame["path"].str[5:], "split": ["train", "test"] * 3})
    splits.to_csv("data/metadata.csv", index=False)
    data = load_data("data")[0]
    assert rows(data) == expected(frame) and data.reserved.tolist() == [False, True] * 3


@pytest.mark.parametrize(
    ("labels", "named", "classes"),
    [
        ([0, 1, -1], [], ("0", "1")),
        ([0, 1, -1], ["-1"], ("-1", "0", "1")),
        ([1, -1, 1], [], ("-1", "1")),
        ([0.0, 1.0, None], [], ("0", "1")),
        (["B", "B-", "B+"], [], ("B", "B+", "B-")),
        (["EU", "NA", "None"], [], ("EU", "NA", "None")),
        (["3", "NA", "4"], [], ("3", "4")),
        (["dog", "dog.", "\uff44\uff4f\uff47"], [], ("dog",)),
        (["cat", "Unlabeled", "dog"], [], ("cat", "dog")),
        (["dog", "dog house", "house"], [], ("dog", "dog house", "house")),
        (["dog", "dog|house", "house"], ["dog|house"], ("dog", "dog|house", "house")),
    ],
)
def test_what_a_label_means_depends_on_its_column(place, labels, named, classes):
    assert read(place("{n}.png").assign(label=labels * 2), classes=named).class_names == classes


@pytest.mark.parametrize(
    "cell", ["red|cyan", "red; blue", "red, pink", "['red', 'cyan']", '{"choices": ["red", "x"]}']
)
def test_several_labels_are_refused(place, cell):
    frame = place("{n}.png")
    frame.loc[0, "label"] = cell
    with pytest.raises(zsdg.InputError, match="several labels"):
        read(frame)


@pytest.mark.parametrize(
    "address", ["/data/upload/3/1f2e3d4c-{}", "/data/local-files/?d=my%20images/{}"]
)
def test_label_studios_export(place, address):
    frame = place("my images/{n}.png")
    images = [address.format(f"{n}.png") for n in range(1, 7)]
    export = pd.DataFrame(
        {"annotator": 1, "choice": frame["label"], "id": range(6, 0, -1), "image": images}
    )
    assert rows(read(export)) == expected(frame)


def test_a_workbook_with_a_sheet_for_each_split(place):
    frame = place("images/{n}.png")
    with pd.ExcelWriter("list.xlsx") as book:
        pd.DataFrame({"About": ["made in spring"]}).to_excel(book, sheet_name="Notes", index=False)
        for name, part in (("Train", frame[::2]), ("Test", frame[1::2])):
            part.to_excel(book, sheet_name=name, startrow=2, index=False)
    data = load_data("list.xlsx")[0]
    assert rows(data) == expected(frame) and data.reserved.tolist() == [False, True] * 3


def test_parquet_shards_with_their_images_and_class_names(place, tmp_path, small):
    import pyarrow.parquet

    features = {"info": {"features": {"label": {"names": THREE, "_type": "ClassLabel"}}}}
    (tmp_path / "set/data").mkdir(parents=True)
    for split in ("train", "test"):
        images = [
            {"bytes": (tmp_path / p).read_bytes(), "path": None} for p in place("{n}.png")["path"]
        ]
        table = pyarrow.table({"image": images, "label": [0, 0, 1, 1, 2, 2]})
        table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
        pyarrow.parquet.write_table(table, f"set/data/{split}-00000-of-00001.parquet")
    result = zsdg.train("set", **small)
    assert (result.model.seen, result["training_images"], result["test"]) == (list(THREE), 6, 100)
    assert (
        zsdg.evaluate(result.model, "set/data/test-00000-of-00001.parquet", out="page")["all"]
        == 100
    )


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_is_called_one(place, kind):
    place("data/{c}/{n}.png")
    with pytest.raises(zsdg.InputError, match="unpack it"):
        load_data(shutil.make_archive("data", kind, "data"))


def test_predictions_read_back_with_their_escapes_undone(place, model):
    place("=new/{n}.png")
    answers = zsdg.predict(
        model, "=new", classes=["red", "@dark"], alias={"@dark": "black"}, out="out/labels.csv"
    )
    assert rows(load_data("out/labels.csv")[0]) == expected(pd.DataFrame(answers))


def test_folders_that_are_no_classes_or_domains(place):
    frame = pd.concat([place("data/trainset/{c}/{n}.png"), place("data/TestSet/{c}/{n}.png")])
    place("data/trainset/no_label/{n}.png"), place("data/Unlabeled/{n}.png")
    data = load_data("data")[0]
    assert (rows(data), data.domain_names, data.reserved.sum()) == (expected(frame), ("all",), 6)


def test_classes_may_be_called_like_splits(place):
    for name in ("car", "train", "test tube"):
        place(f"data/{name}/{{n}}.png")
    assert load_data("data", layout="class")[0].class_names == ("car", "test tube", "train")


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{c}/{n}.png", "{c}/{n}_mask.png"),
        ("{c}/{n}.bmp", "{c}/{n}.png"),
        ("{c}/images/{n}.png", "{c}/masks/{n}.png"),
        ("set/{c}/{n}.png", "ground_truth/{c}/{n}_mask.png"),
    ],
)
def test_masks_are_left_out_and_counted(place, vectors, photos, masks):
    from PIL import Image

    frame = place(f"data/{photos}")
    for path in place(f"data/{masks}")["path"]:
        Image.new("1", (8, 8)).save(path)
    assert rows(load_data("data")[0]) == expected(frame)
    assert zsdg.check("data", vectors=vectors)["left_out"] == {"masks": 6}


def test_a_stray_file_in_another_split_is_not_the_tables(place, tmp_path):
    frame, _ = place("train/{n}.png"), place("test/other{n}.png")
    (tmp_path / "train/3.png").rename("test/3.png")
    with pytest.raises(zsdg.InputError, match="1 listed"):
        read(frame.assign(path=range(1, 7)))


def test_folders_that_a_table_beside_them_contradicts_are_asked_about(place):
    frame = pd.concat([place("data/north/a{n}.png"), place("data/south/b{n}.png")])
    frame.assign(path=frame["path"].str[-6:]).to_csv("data/labels.csv", index=False)
    with pytest.raises(zsdg.InputError, match=r"labels\.csv has other labels"):
        load_data("data")
    frame.assign(path=frame["path"].str[-6:], label=[0] * 6 + [1] * 6).to_csv("data/labels.csv")
    assert load_data("data")[0].class_names == ("north", "south")
