"""Folder layouts and split lists."""

import shutil

import numpy as np
import pytest
from made import CLASSES, DOMAINS, flags, scores
from PIL import Image

import zsdg
from zsdg.data.benchmarks import BENCHMARKS, load_data
from zsdg.data.splits import make_split


def identity(root):
    return load_data(root)[0].identity


def lines(domain, numbers, first=0, prefix=""):
    return [
        f"{prefix}{domain}/{name}/p{n}.png {label}"
        for label, name in enumerate(CLASSES, first)
        for n in numbers
    ]


def write_lists(folder, style="\n".join, **options):
    folder.mkdir(exist_ok=True)
    for domain in DOMAINS:
        for use, numbers in (("train", range(4)), ("crossval", (4, 5)), ("test", range(6))):
            (folder / f"{domain}_{use}_kfold.txt").write_bytes(
                style(lines(domain, numbers, **options)).encode()
            )


def test_junk_is_ignored_at_every_level(tree, clean):
    for place in (tree, tree / "dim", tree / "dim/red"):
        for name in (
            ".DS_Store",
            "._p0.png",
            "Thumbs.db",
            "__MACOSX/x/._a.png",
            ".ipynb_checkpoints/a.png",
            "notes.txt",
        ):
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            (place / name).write_text("junk")
    (tree / "dim/loop").symlink_to(tree)
    assert identity(tree) == identity(clean)


def test_a_root_too_high_is_descended_if_that_is_unique(tree, clean):
    assert identity(tree.parent) == identity(clean)
    shutil.copytree(tree, tree.parent / "other")
    with pytest.raises(zsdg.InputError, match=r"more levels.*--layout"):
        load_data(tree.parent)
    assert load_data(tree / "dim")[0].counts().tolist() == [[6] * 7]


def test_split_folders_decide_the_use(tree):
    for path in list(tree.glob("*/*/*")):
        use = {"p0": "val", "p1": "test"}.get(path.stem, "train")
        (place := path.parents[1] / use / path.parent.name).mkdir(parents=True, exist_ok=True)
        path.rename(place / path.name)
    split = make_split(load_data(tree)[0], "dark", [])
    assert (len(split.train), len(split.validation), len(split.test)) == (2 * 7 * 4, 2 * 7, 7 * 6)


def test_a_gap_shifts_no_label(tree, vectors):
    shutil.rmtree(tree / "dim/blue")
    for path in (tree / "dark/green").iterdir():
        path.unlink()
    data, _ = load_data(tree)
    assert all(
        f"/{data.class_names[label]}/" in path
        for path, label in zip(data.images, data.label, strict=True)
    )
    assert zsdg.check(tree, vectors=vectors)["problems"] == [
        "dark has no images of green",
        "dim has no images of blue",
    ]


def test_spellings_merge_across_domains_but_not_within_one(tree, clean, capsys):
    (tree / "dim/red").rename(tree / "dim/RED")
    assert identity(tree) == identity(clean)
    assert "merged" in capsys.readouterr().err
    shutil.copytree(tree / "dim/RED", tree / "dim/r_e_d")
    with pytest.raises(zsdg.InputError, match="dim has both"):
        load_data(tree)


def test_identifiers_need_a_name_map(tree, small, cli, tmp_path):
    for domain in DOMAINS:
        (tree / domain / "red").rename(tree / domain / "n02091244")
        (tree / domain / "blue").rename(tree / domain / "10")
    status, _, message = cli("train", tree, *flags(small))
    assert status == 2 and "10, n02091244" in message and "--alias" in message
    (tmp_path / "names.txt").write_text("n02091244 red\r\n10,blue\r\n", encoding="utf-8-sig")
    assert cli("train", tree, *flags(small), "--alias", tmp_path / "names.txt")[0] == 0


def test_a_copy_of_a_target_image_is_reported_and_never_trained_on(tree, vectors):
    shutil.copy(tree / "dark/red/p0.png", tree / "dim/red/copy.png")
    (problem,) = zsdg.check(tree, vectors=vectors)["problems"]
    assert "two domains" in problem and "copy.png" in problem
    data, _ = load_data(tree)
    split = make_split(data, "dark", [])
    assert not any("copy.png" in data.images[row] for row in [*split.train, *split.validation])


def test_overlap_of_training_and_validation_is_flagged(tree, vectors):
    write_lists(tree)
    shutil.copy(tree / "dim/red/p0.png", tree / "dim/red/p5.png")
    assert "overlap" in zsdg.check(tree, vectors=vectors)["problems"][0]


def test_pacs_lists_count_each_image_once(tree):
    write_lists(tree / "splits", first=1)
    data, _ = load_data(tree)
    assert data.domain_names == tuple(DOMAINS) and len(data.label) == 3 * 7 * 6
    assert {data.images[row][-6:] for row in np.flatnonzero(data.validation)} == {
        "p4.png",
        "p5.png",
    }
    assert not (data.train & data.validation).any()


@pytest.mark.parametrize(
    "options",
    [
        dict(first=1),
        dict(prefix="/mnt/some one/kfold/"),
        dict(
            style=lambda rows: (
                "\ufeff" + "\r\n\r\n".join(r.replace(" ", "\t").replace("/", "\\") for r in rows)
            )
        ),
    ],
)
def test_list_dialects_read_like_the_clean_one(tree, options):
    write_lists(tree)
    expected = identity(tree)
    write_lists(tree, **options)
    assert identity(tree) == expected


def test_a_stray_label_is_named_by_line(tree, vectors):
    write_lists(tree, first=1)
    path = tree / "dim_train_kfold.txt"
    path.write_text(path.read_text().replace("blue/p2.png 1", "blue/p2.png 0"))
    assert "dim_train_kfold.txt, line 3" in zsdg.check(tree, vectors=vectors)["problems"][0]


def test_missing_listed_files_are_counted(tree):
    write_lists(tree)
    (tree / "dim/red/p0.png").unlink()
    with pytest.raises(
        zsdg.InputError, match=r"1 listed or linked files are missing.*dim/red/p0\.png"
    ):
        load_data(tree)
    assert load_data(tree, skip_broken=True)[1] == 1


def test_check_gives_every_problem_at_once(tree, vectors, cli):
    (tree / "dim/red/p0.png").write_text("")
    (tree / "dim/blue").rename(tree / "dim/mauve")
    status, found, _ = cli("check", tree, "--vectors", vectors, "--json")
    assert status == 2 and found["images"] == 126
    assert all(
        any(word in p for p in found["problems"])
        for word in ("p0.png", "no vector for mauve", "no images of blue")
    )


def test_a_messy_copy_trains_like_the_clean_one(tree, clean, small):
    exif = Image.Exif()
    exif[274] = 6
    for path in list(tree.glob("*/*/*")):
        image = Image.open(path).convert("RGBA").rotate(90, expand=True)
        place = (
            path.parents[1]
            / "images"
            / (path.parent.name.upper() if "dim" in path.parts else path.parent.name)
        )
        place.mkdir(parents=True, exist_ok=True)
        image.save(place / path.name.upper(), exif=exif)
        path.unlink()
    messy, expected = (
        zsdg.train(root, target="DARK", unseen="Cyan,yellow", **small) for root in (tree, clean)
    )
    assert scores(messy) == scores(expected)


def test_domainnet_follows_the_published_protocol(tmp_path):
    random = np.random.default_rng(0)
    for domain in ("painting", "real", "sketch"):
        for use in ("train", "test"):
            rows = [
                (f"{domain}/{name}/{use}.png", label)
                for label, name in enumerate(sorted(BENCHMARKS["domainnet"].classes))
            ]
            rows = [row for row in rows if row[0] != "painting/t-shirt/train.png"]
            (tmp_path / f"{domain}_{use}.txt").write_text(
                "".join(f"{path} {label}\n" for path, label in rows)
            )
            for path, _ in rows:
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8)).save(
                    tmp_path / path
                )
    data, _ = load_data("domainnet", tmp_path)
    split = make_split(data, "sketch", BENCHMARKS["domainnet"].unseen(1))
    assert (len(split.seen), len(split.unseen), len(split.test)) == (300, 45, 690)
    assert all(data.images[row].endswith("train.png") for row in split.train)
    result = zsdg.train(
        "domainnet", root=tmp_path, backbone="small", changes={"epochs": 0, "min_steps": 2}
    )
    assert result["config"]["target"] == "sketch" and result["zsdg"] is not None
