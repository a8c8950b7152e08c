"""The captured and packed path."""

import pytest
import torch
from made import colours, scores

import zsdg
from zsdg.experiments.plans import Job, Workbench
from zsdg.training import learner
from zsdg.training.method import METHODS
from zsdg.training.trials import run_pack

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CHANGES = {"epochs": 0, "min_steps": 40}


@pytest.fixture(scope="module")
def bench():
    return Workbench(subsample="100,20,50")


@pytest.mark.parametrize("name", [name for name, (method, _) in METHODS.items() if method.batched])
def test_capture_and_packing_change_nothing(bench, name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(1) or replay(graph)
    )
    material, plans, _ = bench.load(
        [bench.plan(Job(name, seed=seed, changes=CHANGES)) for seed in range(3)]
    )
    packed, (alone,) = run_pack(material, plans)[1], run_pack(material, plans[1:2])
    assert len(replays) >= 4 * 38
    monkeypatch.setattr(learner, "Captured", lambda step: step)
    (eager,) = run_pack(material, plans[1:2])
    for other in (alone, eager):
        # Atomic additions on a GPU have no fixed order, so later steps may drift apart.
        for loss, values in packed.log.items():
            assert torch.allclose(values[:10], other.log[loss][:10], rtol=0.02, atol=0.02), loss


@pytest.mark.parametrize("name", ["s-agg", "s-mtae", "s-fc", "sle-m3", "cumix", "socher"])
def test_the_published_recipes_run(bench, name):
    material, plans, _ = bench.load(
        [bench.plan(Job(name, recipe="paper", changes={"epochs": 0, "min_steps": 8}))]
    )
    assert all(values.isfinite().all() for values in run_pack(material, plans)[0].log.values())


@pytest.mark.parametrize("options", [{}, {"method": "s-agg"}, {"finetune": True}])
def test_a_backbones_model_moves_between_devices(towers, tmp_path, options):
    result = zsdg.train(
        colours(), backbone=towers, target="d0", unseen="cyan,yellow", out=tmp_path, **options
    )
    assert scores(zsdg.evaluate(tmp_path, colours())) == scores(result)
    assert zsdg.evaluate(tmp_path, colours(), device="cpu")["dg"] == pytest.approx(
        result["dg"], abs=10
    )
