"""Tables from made-up records."""

import pytest
from scipy.stats import ttest_1samp

import zsdg
from zsdg.experiments.records import make_record, store
from zsdg.training.config import RunConfig
from zsdg.training.plans import make_plans
from zsdg.training.prepared import prepare_data


@pytest.fixture(scope="module")
def bench():
    return prepare_data("sample", RunConfig(subsample="2,1,1"))


@pytest.fixture
def add(bench, tmp_path):
    def record(method, target, seed, value, /, folder=".", **config):
        scores = (
            None
            if value is None
            else {
                "dg": value,
                "zsdg": value + 1,
                "harmonic": 1.0,
                "validation": -value,
                "validation_zsdg": value,
            }
        )
        (plan,) = make_plans(bench, [RunConfig(method=method, target=target, seed=seed)])
        whole = plan.described | config
        store(tmp_path / folder, make_record(whole, scores, None if scores else "it broke", "none"))

    return record


def test_means_spreads_and_tests(add, tmp_path):
    for seed, gain in enumerate([1, 3, -2, 4, 7, 6]):
        add("agg", 45, seed, 50, folder="a")
        add("s-agg", 45, seed, 50 + gain, folder="b/c")
    add("agg", 45, 0, 50, folder="copy")
    result = zsdg.report(tmp_path)
    vanilla, semantic = result["rows"]
    assert (vanilla["method"], vanilla["n"], vanilla["lambda"], vanilla["setting"]) == (
        "agg",
        6,
        0,
        1,
    )
    assert (semantic["dg"], semantic["dg_std"]) == pytest.approx((50 + 19 / 6, 3.312), abs=1e-3)
    assert semantic["paper_dg"] > 60
    assert result["tests"][0]["p"] == pytest.approx(ttest_1samp([1, 3, -2, 4, 7, 6], 0).pvalue)
    assert {path.suffix for path in (tmp_path / "report").glob("[!.]*")} == {
        ".md",
        ".csv",
        ".tex",
        ".html",
        ".png",
    }


def test_cells_that_share_their_one_seed_give_no_interval(add, tmp_path):
    for target in (0, 15, 30, 45, 60, 75):
        add("agg", target, 0, 50)
        add("s-agg", target, 0, 59 + target / 100)
    test, _ = zsdg.report(tmp_path)["tests"]
    assert [test[key] for key in ("pairs", "units", "low", "p")] == [6, 1, None, None]


def test_gaps_show_and_one_seed_has_no_spread(add, tmp_path):
    add("agg", 0, 0, 40)
    add("agg", 45, 0, 80)
    add("s-agg", 0, 0, None)
    add("s-agg", 45, 0, 90)
    result = zsdg.report(tmp_path)
    assert [(row["dg"], row["n"], row["missing"]) for row in result["rows"]] == [
        (60, 2, 0),
        (None, 1, 1),
    ]
    assert "missing" in str(result) and "± 0" not in str(result)


def test_tracks_are_never_mixed(add, tmp_path):
    add("s-agg", 45, 0, 40)
    add("s-agg", 45, 1, 80, track="pretrained")
    assert {row["track"]: row["dg"] for row in zsdg.report(tmp_path)["rows"]} == {
        "scratch": 40,
        "pretrained": 80,
    }


def test_names_stay_text(add, tmp_path):
    add("s-agg", 45, 0, 40, dataset="=1+1", target=r"<script>$\bad{a}$_&")
    zsdg.report(tmp_path)
    page, markdown, latex, table = (
        (tmp_path / "report" / name).read_text()
        for name in ("report.html", "report.md", "report.tex", "means.csv")
    )
    assert "<script>" not in page + markdown and "http" not in page.replace("base64", "")[:2000]
    assert r"\bad" not in latex and "'=1+1" in table


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(zsdg.InputError, match="no records"):
        zsdg.report(tmp_path)


def test_a_baseline_and_a_choice_by_validation(add, tmp_path):
    for seed in range(3):
        add("s-agg", 45, seed, 50)
        for width, value in ((1, 52 + seed), (2, 90)):  # the second validates worse
            add("s-fc", 45, seed, value, changes={"critic_width": width})
    test, _ = zsdg.report(tmp_path, baseline="s-agg", select=True)["tests"]
    assert (test["method"], test["against"], test["gain"], test["pairs"]) == ("s-fc", "s-agg", 3, 3)
    assert (test["low"], test["high"]) == pytest.approx((3 - 2.484, 3 + 2.484), abs=1e-3)


def test_held_out_classes_overrule_validation(add, tmp_path):
    for width, value in ((1, 52), (2, 90)):
        add("s-fc", 45, 0, value, changes={"critic_width": width}, validate_unseen=True)
    assert [row["dg"] for row in zsdg.report(tmp_path, select=True)["rows"]] == [90]


@pytest.mark.parametrize(
    "name", ["report.md", "report.html", "report.tex", "means.csv", "plot-1.png"]
)
def test_a_report_keeps_a_file_that_it_did_not_write(add, tmp_path, name):
    add("s-agg", 45, 0, 40)
    (out := tmp_path / "paper").mkdir()
    (out / name).write_text("mine")
    with pytest.raises(zsdg.InputError, match="--force"):
        zsdg.report(tmp_path, out=out)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]
    zsdg.report(tmp_path, out=out, force=True)
    (out / name).chmod(0o600)
    zsdg.report(tmp_path, out=out)
    assert (out / name).stat().st_mode & 0o777 == 0o600
