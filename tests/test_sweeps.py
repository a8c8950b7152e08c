"""Sweeps that are resumed, killed, changed and shared."""

import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
import torch
from made import COMMAND, flags, in_new_process, put, scores

import zsdg
from zsdg.cluster import Cluster
from zsdg.experiments.records import read_records

GRID = dict(methods="agg,s-agg", unseen="cyan,yellow", seeds=3)  # × 3 targets = 18 runs


def results(folder):
    return {path.name: scores(record["scores"]) for path, record in read_records(folder)}


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("*.json")}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def undisturbed(clean, small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    assert zsdg.sweep(clean, out=folder, **GRID, **small)["ran"] == 18
    return results(folder)


def test_a_sweeps_run_equals_the_single_run(clean, small, undisturbed):
    single = zsdg.train(clean, target="dim", unseen="cyan,yellow", seed=2, **small)
    assert scores(single) == next(
        value for name, value in undisturbed.items() if name.startswith("s-agg_none_dim_2")
    )


def test_killing_loses_nothing_and_repeats_nothing(clean, small, undisturbed, tmp_path):
    moments, kept = random.Random(0), {}
    for stop in (signal.SIGKILL, signal.SIGKILL, signal.SIGINT):
        process = subprocess.Popen(
            [*COMMAND, "sweep", clean, "--out", tmp_path, *flags(GRID | small)],
            stderr=subprocess.PIPE,
        )
        wait_for(lambda kept=kept: len(stamps(tmp_path)) > len(kept))
        time.sleep(moments.uniform(0, 0.15))
        process.send_signal(stop)
        assert b"Traceback" not in process.communicate()[1]
        kept = stamps(tmp_path) | kept
    summary = zsdg.sweep(clean, out=tmp_path, **GRID, **small)
    assert summary["skipped"] == len(kept) and kept.items() <= stamps(tmp_path).items()
    assert results(tmp_path) == undisturbed


@pytest.mark.slow
def test_a_large_sweep_gives_each_core_a_run_and_the_scores_of_one_thread(clean, small, tmp_path):
    def started(threads):
        return subprocess.Popen(
            [*COMMAND, "sweep", clean, "--out", tmp_path / threads, *flags(GRID | small | many)],
            env=os.environ | {"OMP_NUM_THREADS": threads},
        )

    many = {"seeds": 4}
    process = started("2")
    wait_for(lambda: stamps(tmp_path / "2"))
    workers = psutil.Process(process.pid).children()
    assert len(workers) == (2 if sys.platform == "linux" and not torch.cuda.is_available() else 0)
    process.send_signal(signal.SIGINT)
    process.wait()
    assert not psutil.wait_procs(workers, timeout=30)[1]
    assert [process.wait() for process in (started("2"), started("1"))] == [0, 0]
    assert len(results(tmp_path / "2")) == 24
    if workers:
        assert results(tmp_path / "2") == results(tmp_path / "1")


def test_two_sweeps_share_a_folder(clean, small, undisturbed, tmp_path):
    processes = [
        subprocess.Popen([*COMMAND, "sweep", clean, "--out", tmp_path, *flags(GRID | small)])
        for _ in range(2)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    assert results(tmp_path) == undisturbed


def test_changed_options_or_data_are_never_reused(tree, small, tmp_path, capsys):
    options = dict(out=tmp_path / "runs", targets="dark", **small)
    zsdg.sweep(tree, **options)
    assert zsdg.sweep(tree, **options)["ran"] == 0
    assert (
        zsdg.sweep(tree, **options | {"changes": small["changes"] | {"min_steps": 7}})["ran"] == 1
    )
    assert "min_steps (60, now 7)" in capsys.readouterr().err
    (tree / "dim/red/p0.png").unlink()
    assert zsdg.sweep(tree, **options)["ran"] == 1
    assert "data digest" in capsys.readouterr().err
    assert [row["n"] for row in zsdg.report(tmp_path / "runs")["rows"]] == [1, 1, 1]


def test_a_failed_run_is_recorded_and_stops_no_other(clean, small, cli, tmp_path):
    line = (
        "sweep",
        clean,
        "--out",
        tmp_path,
        "--lambdas=1e38,1",
        "--targets=dark",
        *flags(small),
        "--json",
    )
    status, summary, _ = cli(*line)
    assert (status, summary["ran"], summary["failed"]) == (1, 1, 1)
    assert [
        "not finite" in record["error"] for _, record in read_records(tmp_path) if record["error"]
    ] == [True]
    assert [cli(*line)[1][key] for key in ("skipped", "failed")] == [1, 1]


def test_a_damaged_record_is_run_again(clean, small, tmp_path):
    zsdg.sweep(clean, out=tmp_path, targets="dark", **small)
    before = results(tmp_path)
    next(tmp_path.glob("*.json")).write_text('{"format": "zs')
    assert (
        zsdg.sweep(clean, out=tmp_path, targets="dark", **small)["ran"] == 1
        and results(tmp_path) == before
    )


def test_a_dry_run_counts_the_papers_grid_and_writes_nothing(cli, tmp_path):
    status, summary, _ = cli(
        "sweep",
        "--out",
        tmp_path / "runs",
        "--dry-run",
        "--subsample=10,2,2",
        "--set=layers=4s",
        "--json",
    )
    assert (status, summary["runs"], summary["ran"]) == (0, 720, 0) and summary[
        "estimated_seconds"
    ] > 0
    assert not (tmp_path / "runs").exists()


OWN_METHOD = """
from dataclasses import dataclass
import zsdg
from zsdg.methods.agg import Agg
from zsdg.training.method import SemanticRecipe

@dataclass(frozen=True)
class ShrunkRecipe(SemanticRecipe):
    shrink: float = 0.1

@zsdg.register("s-shrunk")
class Shrunk(Agg):
    recipe_type = ShrunkRecipe

    def losses(self, batch):
        return super().losses(batch) | {"size": self.recipe.shrink * self(batch.inputs).norm()}
"""


def test_a_method_in_a_file_is_swept_and_compared_with_two_commands(clean, small, tmp_path):
    (tmp_path / "own.py").write_text(OWN_METHOD)
    line = ["--load", tmp_path / "own.py", "--methods=s-agg,s-shrunk", "--vary=shrink=0,30"]
    done = in_new_process(
        "sweep", clean, *line, "--unseen=cyan,yellow", "--out", tmp_path, *flags(small), "--json"
    )
    assert json.loads(done.stdout)["ran"] == 3 * (1 + 2)
    tests = zsdg.report(tmp_path, baseline="s-agg")["tests"]
    gains = {
        test["details"].split("shrink=")[1]: test["gain"]
        for test in tests
        if test["metric"] == "dg"
    }
    assert gains["30"] < -10 and gains["0"] == 0


def test_a_method_comes_from_an_installed_packages_entry_point(clean, small, tmp_path):
    (tmp_path / "own.py").write_text(OWN_METHOD)
    (about := tmp_path / "own-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: own\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[zsdg.methods]\nown = own\n")
    done = in_new_process(
        "train", clean, "--method=s-shrunk", *flags(small), "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["config"]["options"]["shrink"] == 0.1


def test_every_pair_of_classes_and_a_single_domain(clean, small, tmp_path):
    tiny = small | {"changes": small["changes"] | {"min_steps": 1}}
    assert zsdg.sweep(clean, settings="pairs", out=tmp_path / "pairs", **tiny)["ran"] == 21
    targets = [record["config"]["target"] for _, record in read_records(tmp_path / "pairs")]
    assert [targets.count(name) for name in set(targets)] == [7, 7, 7]
    assert zsdg.sweep(clean / "dim", unseen="red", out=tmp_path / "one", **tiny)["ran"] == 1


def test_nothing_listens_without_ray(clean, small, tmp_path, monkeypatch):
    monkeypatch.setattr("socket.socket.listen", lambda *_: pytest.fail("a port was opened"))
    assert zsdg.sweep(clean, out=tmp_path, targets="dark", **small)["ran"] == 1


@pytest.fixture(scope="module")
def cluster():
    """The address of two Ray nodes on this machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Ray's switch for loopback only
        # Even with the dashboard and statistics off, this process would ask the cloud metadata
        # addresses where it is, and report to Ray's makers that statistics are off.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        from ray import cluster_utils

        node = dict(
            num_cpus=1,
            num_gpus=0,
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            object_store_memory=2**27,
        )
        nodes = cluster_utils.Cluster(initialize_head=True, head_node_args=node)
        try:
            nodes.add_node(**node)
            yield nodes.address
        finally:
            nodes.shutdown()


def test_two_ray_nodes_lose_nothing_when_a_worker_is_killed(
    clean, small, undisturbed, cluster, tmp_path
):
    line = ["sweep", clean, "--ray", cluster]
    process = subprocess.Popen([*COMMAND, *line, "--out", tmp_path, *flags(GRID | small)])

    def busy():
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "ray::_do" in " ".join(child.cmdline()):
                    yield child

    wait_for(lambda: stamps(tmp_path))
    wait_for(lambda: [worker.kill() for worker in itertools.islice(busy(), 1)])
    assert process.wait(180) == 0
    assert results(tmp_path) == undisturbed

    (tmp_path / "own.py").write_text(OWN_METHOD)  # which no worker can import
    line += ["--load", tmp_path / "own.py", "--methods=s-shrunk", "--targets=dim"]
    assert in_new_process(*line, "--out", tmp_path / "own", *flags(small)).returncode == 0


def test_predict_on_ray_gives_the_same_rows_and_sends_only_what_is_missing(
    tree, model, towers, cluster, tmp_path, monkeypatch
):
    import ray

    sent, starter = [], Cluster.starter

    def counting(*arguments):
        start = starter(*arguments)
        return lambda images: sent.extend(images) or start(images)

    monkeypatch.setattr(Cluster, "starter", counting)
    taught = zsdg.teach("zero-shot", tree / "dim", backbone=towers).model
    (tree / "dark/red/cut.png").write_bytes((tree / "dark/red/p0.png").read_bytes()[:60])
    put(tree / "new", "red", 20, np.random.default_rng(1))  # now there are two batches
    ray.init(cluster, logging_level="error")  # once for all the calls
    try:
        for each in (model, taught):
            zsdg.predict(each, tree / "bright", ray=cluster)
            sent.clear()
            rows = zsdg.predict(each, tree, top=2, ray=cluster)
            assert rows == zsdg.predict(each, tree, top=2) and len(sent) == len(rows) - 42
        sent.clear()
        zsdg.predict(zsdg.teach(taught, classes="black").model, tree, ray=cluster)
        assert [os.path.basename(image.name) for image in sent] == ["cut.png"]
    finally:
        ray.shutdown()


def test_a_dead_ray_address_is_refused_at_once(clean, small, tmp_path):
    with socket.socket() as ours:  # bound, so that no other program has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(zsdg.InputError, match="no Ray cluster"):
            zsdg.sweep(clean, out=tmp_path, ray=f"127.0.0.1:{ours.getsockname()[1]}", **small)
