"""A researcher's own vectors, and choosing a recipe without the test images."""

import numpy as np
import pandas as pd
import pytest
import torch
from made import scores

import zsdg
from zsdg.data.archives import FASHION
from zsdg.experiments.records import read_records
from zsdg.methods.interface import MethodSpec, SourceFeatures
from zsdg.methods.registry import resolve
from zsdg.semantic.attributes import read_source
from zsdg.semantic.classes import class_vectors
from zsdg.training.plans import prepare

QUICK = dict(method="ridge", subsample="20,5,10")
TABLE = pd.DataFrame(
    np.random.default_rng(0).integers(1, 99, (11, 6)) / 4, [*FASHION, "polar bear"], [*"abcdef"]
)


def bare_matrix(folder):
    (folder / "attributes").mkdir()
    np.savetxt(path := folder / "attributes/matrix.txt", TABLE, "%7.2f")
    lines = (f"{n:6}\t{name.replace(' ', '+')}\r\n" for n, name in enumerate(TABLE.index, 1))
    (folder / "classes.txt").write_text("".join(lines))
    return path


def sheet(table=TABLE, **options):
    return lambda folder: table.to_csv(folder / "a.csv", **options) or folder / "a.csv"


FORMS = {
    "frame": lambda _: TABLE,
    "frame with a column of names": lambda _: TABLE.reset_index(),
    "tensors": lambda _: dict(zip(TABLE.index, torch.tensor(TABLE.values), strict=True)),
    "csv": sheet(),
    "csv without a header": sheet(header=False),
    "csv with numbered columns": sheet(TABLE.set_axis(range(6), axis=1), index_label="class"),
    "csv with counted rows": sheet(TABLE.reset_index()),
    "european excel": sheet(sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"),
    "names last, and an empty column": sheet(TABLE.assign(name=TABLE.index, note=""), index=False),
    "tabs": sheet(sep="\t"),
    "awa": bare_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_vectors(form, tmp_path):
    found = class_vectors(["Polar_Bear", *FASHION], read_source(FORMS[form](tmp_path)))
    assert found.vectors.tolist() == np.roll(TABLE.values, 1, axis=0).tolist()


def test_a_model_keeps_its_whole_table(tmp_path):
    result = zsdg.train(vectors=(path := sheet()(tmp_path)), out=tmp_path / "model", **QUICK)
    assert scores(result) == scores(zsdg.train(vectors=TABLE, **QUICK))
    path.unlink()
    model, image = zsdg.load_model(tmp_path / "model"), np.zeros((28, 28), np.uint8)
    assert model.predict(image, ["polar bear"])[0]["label"] == "polar bear"
    with pytest.raises(zsdg.InputError, match="no row for bear"):
        model.predict(image, ["bear"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.drop("bag"), "no row for bag"),
        (TABLE.mask(TABLE == TABLE.loc["coat"].iloc[2]), "none left out"),
        (pd.concat([TABLE, TABLE[:1]]), "several rows for t-shirt"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(table, cause, tmp_path):
    for vectors in (table, sheet(table)(tmp_path)):
        with pytest.raises(zsdg.InputError, match=cause):
            zsdg.train(vectors=vectors, **QUICK)


def test_numbered_names_are_found_as_they_are_written(tmp_path):
    names = ["001.Black_footed_Albatross", "002.Laysan_Albatross"]
    (path := tmp_path / "cub.txt").write_text(f"albatross 5 5\n{names[0]} 1 0\n{names[1]} 0 1\n")
    assert class_vectors(names, str(path)).vectors.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("target", ["dark", "dim"])
def test_developing_never_looks_at_a_target_that_is_tested_whole(clean, small, target):
    run = prepare(clean, **small | dict(target=target, develop=True))
    split, domains = run.split, np.array(run.data.domain_names)[run.data.domain]
    assert target not in domains[np.concatenate([split.train, split.validation, split.test])]
    assert len(split.test) and not set(domains[split.test]) & set(domains[split.train])


def test_held_out_classes_can_choose_among_variants(tmp_path):
    grid = dict(methods="ridge", settings="3-fold", targets=45, subsample="20,5,10")
    zsdg.sweep(out=tmp_path, vary={"penalty": [0.01, 100]}, validate_unseen=True, **grid)
    runs = pd.DataFrame(r["config"] | r["scores"] for _, r in read_records(tmp_path))
    chosen = runs.loc[runs.groupby("seed")["validation_zsdg"].idxmax()]
    (row,) = zsdg.report(tmp_path, select=True)["overall"]
    assert (row["zsdg"], row["n"]) == pytest.approx((chosen["zsdg"].mean(), 3), abs=1e-3)
    assert row["details"] == "best of 2 by held-out classes" and runs["validation_zsdg"].std() > 1


def test_generated_classes_beat_the_nearest_vector_where_words_and_images_differ_in_shape():
    torch.manual_seed(0)
    vectors, labels = torch.randn(40, 12) * torch.logspace(0, -1, 12), torch.arange(4000) % 40
    means = (vectors / vectors.std(0)) @ torch.randn(12, 64)
    features, seen = means[labels] + 6 * torch.randn(4000, 64), labels < 30

    def zsdg_of(**changes):
        kind, recipe = resolve("s-agg-plus", "fast", "features", changes)
        method = kind(MethodSpec((64,), 1, vectors[:30]), recipe).eval()
        method.solve(SourceFeatures(method.trunk(features), labels, 0 * labels, seen, seen))
        answers = method.match(method(features[~seen]), vectors)[:, 30:].argmax(1) + 30
        return (answers == labels[~seen]).float().mean()

    assert zsdg_of() > zsdg_of(generate=0) + 0.05
