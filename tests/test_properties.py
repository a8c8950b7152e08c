"""Properties that hold for any input."""

import json
import shutil
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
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
    st.sampled_from(["a", "a.gz"]),
    st.integers(0, 2**32 - 1) | st.integers(0, 4),
    st.binary(max_size=4),
    st.integers(0, 12),
)
def test_an_idx_file_parses_or_is_refused(scratch, name, count, body, cut):
    (scratch / name).write_bytes((struct.pack(">II", 2049, count) + body)[:cut])
    with suppress(zsdg.InputError):
        assert read_idx(scratch / name, 1).tobytes() == body[:count]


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
    part[data.draw(st.sampled_from(sorted(part)))] = value
    (folder / "model.json").write_text(json.dumps(manifest))
    with suppress(zsdg.InputError):
        assert zsdg.predict(folder, clean / "dark/red/p0.png")[0]["label"] in NAMES
