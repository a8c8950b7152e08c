"""Class names, aliases and the sentences around them."""

import json

import pytest
import torch

import zsdg
from zsdg.aliases import read_aliases
from zsdg.names import KnownNames, read_names
from zsdg.semantic.classes import class_vectors

NAMES = ["bag", "rain coat", "dress"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "# spring\r\nbag\r\n\r\nrain coat  # new\r\ndress\r\n"),
        ("a.txt", "bag, rain coat, dress\n"),
        ("a.txt", "bag;rain coat;dress;"),
        ("a.txt", "bag,\nrain coat,\ndress"),
        ("a.txt", "1. bag\n2. rain coat\n3. dress"),
        ("a.names", "0 bag\n1 rain coat\n2 dress"),
        ("a.txt", "n00000001 bag\nn00000002 rain coat\nn00000003 dress"),
        ("a.csv", "\ufeffStock;\n;\nid;Class Name;count\n0;bag;3\n1;rain coat;4\n2;dress;5\n"),
        ("a.csv", "label,name\n0,bag\n1,rain coat\n2,dress\n"),
        ("a.csv", "```csv\nclass,note\nbag,a\nrain coat,b\ndress,c\n```\n"),
        ("a.csv", "name\nbag\nrain coat\ndress"),
        ("a.tsv", "0\tbag\n1\train coat\n2\tdress"),
        ("a.json", json.dumps(dict(enumerate(NAMES)))),
        ("a.json", json.dumps({name: number for number, name in enumerate(NAMES)})),
    ],
)
def test_every_file_gives_the_same_names(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_names(str(tmp_path / name)) == read_names([str(tmp_path / name)]) == NAMES


def test_what_is_unclear_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("class,description\n")
    with pytest.raises(zsdg.InputError, match="no class names"):
        read_names(tmp_path / "a.csv")
    (tmp_path / "a.txt").write_text("bag,tasche\ncoat,mantel\n")
    with pytest.raises(zsdg.InputError, match="one class or several"):
        read_names(tmp_path / "a.txt")
    for typed in ("clases.txt", "bag,more.csv", f"{tmp_path}/names"):
        with pytest.raises(zsdg.InputError, match="there is no file"):
            read_names(typed)
    assert read_names("T-shirt/top, 20 cent coin") == ["T-shirt/top", "20 cent coin"]


def test_numbers_and_commas_in_folder_names(tree, small):
    for domain in tree.iterdir():
        (domain / "red").rename(domain / "007.red")
        (domain / "cyan").rename(domain / "cyan, green")
    result = zsdg.train(tree, target="dark", unseen="cyan, green,yellow", **small)
    assert result["config"]["unseen"] == ["cyan, green", "yellow"]
    assert zsdg.check(tree, vectors=small["vectors"])["vectors"]["007.red"] == "word red"
    assert (
        zsdg.predict(result.model, tree / "dark/007.red", classes="red,blue")[0]["label"] == "red"
    )


def test_several_descriptions_are_averaged(vectors, tmp_path):
    (tmp_path / "a.json").write_text('{"sea": ["blue", "green"]}')
    (tmp_path / "a.csv").write_text("class,description\nsea,blue\nsea,green\n")
    for given in (
        ["sea=blue", "Sea=green"],
        tmp_path / "a.json",
        tmp_path / "a.csv",
        {"sea": ["blue", "green"]},
    ):
        found = class_vectors(["sea"], str(vectors), read_aliases(given))
        assert found.vectors.tolist() == [[0, 0.5, 0.5, 1]]


def test_a_description_is_never_cut_in_silence(towers):
    with pytest.raises(zsdg.InputError, match=r"has \d+ tokens.*reads 10"):
        class_vectors(["red"], towers, {"red": ["dark " * 12]})


def test_templates_act_and_stay_with_the_model(clean, towers, vectors, tmp_path):
    usual = zsdg.train(clean, backbone=towers).model
    zsdg.train(clean, backbone=towers, template=["dark {}", "a dark {}"], out=tmp_path)
    own = zsdg.load_model(tmp_path)
    assert not torch.allclose(own.vectors, usual.vectors)
    expected = class_vectors(
        ["black"], towers, templates=["dark {}", "a dark {}"], quick=True
    ).vectors
    assert torch.equal(own.unseen_vectors(["black"], {}), expected)
    for options, message in (
        (dict(template="dark"), "needs one"),
        (dict(template="{}", vectors=vectors), "text encoder"),
    ):
        with pytest.raises(zsdg.InputError, match=message):
            zsdg.train(clean, backbone=towers, **options)


@pytest.mark.parametrize(
    "names",
    [
        ["1.5 litre bottle", "2 litre can"],
        ["1 person", "2 people", "3 people"],
        ["737-300", "737-400"],
        ["01.Sky", "02.Sea"],
    ],
)
def test_answers_have_the_names_as_given(model, clean, names):
    alias = dict(zip(names, ["black", ["black", "red"], ["black", "blue"]], strict=False))
    (row,) = zsdg.predict(
        model, clean / "dim/red/p0.png", classes=",".join(names), alias=alias, top=3
    )
    assert sorted(rank["label"] for rank in row["top"]) == sorted(names)


def test_a_number_that_counts_things_is_embedded(towers):
    found = class_vectors(["1.5 red", "2 blue", "003.green"], towers, templates=["{}"])
    assert found.how == ('text "1.5 red"', 'text "2 blue"', 'text "green"')


@pytest.mark.parametrize(
    ("classes", "name", "text"),
    [
        ("0 1 2", "a.txt", "bag\nrain coat\ndress"),
        ("1 2 3", "a.json", json.dumps(NAMES)),
        ("000 001 002", "a.csv", "id,name\n0,bag\n1,rain coat\n2,dress"),
        ("0 1 2", "a.csv", "name,label\nbag,0\nrain coat,1\ndress,2"),
        ("0 1 2", "a.csv", "bag,0\nrain coat,1\ndress,2"),
        ("0 1 2", "a.txt", "bag 0\nrain coat 1\ndress 2"),
        ("0 1 2", "a.json", json.dumps({name: n for n, name in enumerate(NAMES)})),
        (
            "class_0 class_1 class_2",
            "config.json",
            json.dumps({"id2label": dict(enumerate(NAMES))}),
        ),
        ("0 1 2", "data.yaml", "nc: 3\nnames: [bag, rain coat, dress]"),
        ("0 1 2", "a.json", json.dumps({n: [f"n0000000{n}", x] for n, x in enumerate(NAMES)})),
        (
            "n00000002 n00000001 n00000000",
            "a.json",
            json.dumps({n: [f"n0000000{2 - n}", x] for n, x in enumerate(NAMES)}),
        ),
    ],
)
def test_every_map_gives_each_number_its_name(tmp_path, classes, name, text):
    (tmp_path / name).write_text(text)
    found = read_aliases(tmp_path / name, KnownNames(classes.split()))
    assert found == {number: [name] for number, name in zip(classes.split(), NAMES, strict=True)}


def test_a_numbered_class_answers_to_its_name(tree, small):
    for domain in tree.iterdir():
        (domain / "red").rename(domain / "07")
        (domain / "cyan").rename(domain / "08")
    model = zsdg.train(
        tree, target="dark", unseen="cyan", alias={7: "red", 8: "cyan"}, **small
    ).model
    assert model.unseen == ["08"]
    for name in ("red", "7", "07"):
        assert {row["label"] for row in model.predict(tree / "dark/07", [name, "green"])} == {name}
