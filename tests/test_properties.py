"""Properties that hold for any input."""

import json
import shutil
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from made import CLASSES, colours

import zsdg
from zsdg.data.archives import read_idx
from zsdg.data.folders import Findings
from zsdg.data.lists import read_list
from zsdg.data.splits import make_split

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
NAMES = list(CLASSES)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@seeded
@given(
    st.lists(st.integers(2, 5), min_size=2, max_size=5),
    st.sets(st.sampled_from(NAMES), max_size=5),
    st.integers(0, 99),
)
def test_splits_never_overlap(sizes, unseen, pick):
    data, target = colours(sizes, side=1), pick % len(sizes)
    split = make_split(data, f"d{target}", sorted(unseen))
    rows = np.concatenate([split.train, split.validation, split.test])
    learnt = rows[: -len(split.test)]
    assert len(set(rows)) == len(rows) and target not in data.domain[learnt]
    assert not unseen & {NAMES[label] for label in data.label[learnt]}
    assert [(split.seen + split.unseen)[number] for number in split.numbers] == NAMES


@seeded
@given(
    data=st.data(), classes=st.lists(st.sampled_from([*NAMES, "black"]), min_size=1, unique=True)
)
def test_a_label_depends_on_no_order_and_no_other_image(model, clean, data, classes):
    files = sorted(map(str, clean.glob("dark/*/p[01].png")))
    expected = {r["path"]: r["label"] for r in zsdg.predict(model, files, classes=sorted(classes))}
    some = data.draw(st.lists(st.sampled_from(files), min_size=1))
    assert [r["label"] for r in zsdg.predict(model, some, classes=classes)] == [
        expected[path] for path in some
    ]


@seeded
@given(st.binary(max_size=60) | st.text("ab/\\ \t\r\n01²", max_size=60).map(str.encode))
def test_a_list_parses_or_is_refused(scratch, content):
    (scratch / "list.txt").write_bytes(content)
    with suppress(zsdg.InputError):
        assert all(len(parts) >= 2 for parts in read_list(scratch / "list.txt", Findings()))


@seeded
@given(
    st.lists(
        st.lists(st.from_regex(r"[a-zé]( ?[a-z0-9])*", fullmatch=True), min_size=2), min_size=1
    )
)
def test_any_well_formed_list_is_read(scratch, paths):
    (scratch / "list.txt").write_text("".join(f"{'/'.join(parts)} 1\n" for parts in paths), "utf-8")
    assert read_list(scratch / "list.txt", Findings()) == paths


@seeded
@given(st.integers(0, 2**32 - 1) | st.integers(0, 2), st.binary(max_size=2), st.integers(6, 12))
@example(2, b"ab", 12)
def test_an_idx_file_is_read_exactly_if_it_is_whole(scratch, count, body, cut):
    (scratch / "a").write_bytes(content := (struct.pack(">II", 2049, count) + body)[:cut])
    if len(content) == 8 + count:
        assert read_idx(scratch / "a", 1).tobytes() == body[:count]
    else:
        with pytest.raises(zsdg.InputError):
            read_idx(scratch / "a", 1)


@settings(seeded, max_examples=150)
@given(
    data=st.data(),
    value=st.none()
    | st.integers(-1, 3)
    | st.text(max_size=2)
    | st.lists(st.integers(0, 3), max_size=2),
)
def test_an_edited_model_works_or_is_refused(model, clean, scratch, data, value):
    folder = shutil.copytree(model, scratch / "model", dirs_exist_ok=True)
    manifest = json.loads((folder / "model.json").read_text())
    part = data.draw(
        st.sampled_from(
            [
                manifest,
                manifest["calibration"],
                manifest["vectors"],
                manifest["config"],
                manifest["config"]["options"],
            ]
        )
    )
    part[key := data.draw(st.sampled_from(sorted(part)))] = value
    (folder / "model.json").write_text(json.dumps(manifest))
    only_described = key in ("seed", "setting", "variant", "changes", "scores")
    with suppress(*() if only_described else [zsdg.InputError]):
        assert zsdg.predict(folder, clean / "dark/red/p0.png")[0]["label"] in NAMES
