"""The commands under the results' tables."""

import shlex

from tools import remake
from zsdg.cli import make_parsers
from zsdg.experiments.records import read_records


def test_a_table_is_made_again_into_a_new_folder(tmp_path):
    tiny = "--subsample 4,2,2 --settings 1 --targets 45 --set epochs=0 --set min_steps=2".split()
    assert remake.remake("pairs", str(tmp_path), tiny) == 0
    made, stored = (
        {r["config"]["method"] for _, r in read_records(f)}
        for f in (tmp_path, remake.RESULTS / "pairs")
    )
    assert made == stored and (tmp_path / "report/report.html").exists()


def test_the_studies_run(tmp_path):
    assert (
        remake.studies.main(["shortcuts", "sample", "--subsample=10,5,10", f"--out={tmp_path}"])
        == 0
    )
    ((_, record),) = read_records(tmp_path)
    assert record["scores"]["peeked_dg"] >= record["scores"]["last_dg"] > 100 / 8


def test_every_table_has_records_and_commands_that_parse():
    for name in set(remake.SETTINGS.sections()) - {"folders"}:
        assert (remake.RESULTS / name / "records.jsonl").exists()
        for program, *line in map(
            shlex.split, remake.SETTINGS[name]["commands"].strip().splitlines()
        ):
            assert program == "studies" or make_parsers()["zsdg"].parse_args([*line, "--out=x"])
