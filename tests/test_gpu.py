"""The captured and packed path."""

import pytest
import torch
from made import colours, scores

import zsdg
from zsdg.experiments import packs
from zsdg.methods.registry import all_methods
from zsdg.training import graphs
from zsdg.training.plans import prepare
from zsdg.training.runs import train_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SHORT = dict(subsample="100,20,50", changes={"epochs": 0, "min_steps": 40})


@pytest.mark.parametrize("name", [n for n, (method, _) in all_methods().items() if method.batched])
def test_capture_and_packing_change_nothing(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(
        torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(1) or replay(graph)
    )
    runs, logs = [prepare(method=name, seed=seed, **SHORT) for seed in range(3)], []
    monkeypatch.setattr(packs, "require_finite", logs.append)
    packs.train_pack(runs)
    alone = train_run(runs[1]).log
    assert len(replays) >= 4 * 38
    monkeypatch.setattr(graphs, "can_record", lambda device: False)
    for other in (alone, train_run(runs[1]).log):
        # Atomic additions on a GPU have no fixed order, so later steps may drift apart.
        for loss, values in logs[1].items():
            assert torch.allclose(values[:10], other[loss][:10], rtol=0.02, atol=0.02), loss


@pytest.mark.parametrize("name", ["s-agg", "s-mtae", "s-fc", "sle-m3", "cumix", "socher"])
def test_the_published_recipes_run(name):
    result = zsdg.train(
        method=name, recipe="paper", **SHORT | {"changes": {"epochs": 0, "min_steps": 8}}
    )
    assert all(values.isfinite().all() for values in result.log.values())


@pytest.mark.parametrize("options", [{}, {"method": "s-agg"}, {"finetune": True}])
def test_a_backbones_model_moves_between_devices(towers, tmp_path, options):
    result = zsdg.train(
        colours(), backbone=towers, target="d0", unseen="cyan,yellow", out=tmp_path, **options
    )
    assert scores(zsdg.evaluate(tmp_path, colours())) == scores(result)
    assert zsdg.evaluate(tmp_path, colours(), device="cpu")["dg"] == pytest.approx(
        result["dg"], abs=10
    )
