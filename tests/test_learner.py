"""fastai's features, each with its effect, on a plain, a meta-learning and an adversarial method."""

import matplotlib.pyplot as plt
import pytest
import torch
from fastai.callback.core import Callback
from fastai.callback.mixup import MixUp
from fastai.callback.progress import CSVLogger
from fastai.callback.schedule import ParamScheduler, SchedLin
from fastai.callback.tracker import (
    EarlyStoppingCallback,
    ReduceLROnPlateau,
    SaveModelCallback,
    TerminateOnNaNCallback,
)
from fastai.callback.training import GradientAccumulation, GradientClip
from made import colours, same_weights, scores

import zsdg
from zsdg.experiments.packs import train_pack
from zsdg.methods.registry import all_methods
from zsdg.training import learner
from zsdg.training.prepared import prepare
from zsdg.training.runs import carry_out

plt.switch_backend("agg")
HELD_OUT = dict(target="d0", unseen="cyan,yellow")
DATA = colours((6, 12, 12, 12))


@pytest.fixture(params=["s-agg", "s-fc", "sle-m3"])
def make(request, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda: zsdg.learner(DATA, method=request.param, **HELD_OUT, **small)
    plt.close("all")


def weights(learn):
    return torch.cat([weight.detach().flatten() for weight in learn.method.encoder.parameters()])


def fitted(make, *callbacks, epochs=1):
    learn = make()
    learn.fit(epochs, cbs=list(callbacks))
    return learn


def test_fitting_validates_and_predicts_on_source_images(make):
    learn = make()
    learn.fit_one_cycle(8, 3e-2)
    assert learn.recorder.metric_names[1:4] == ["train_loss", "valid_loss", "accuracy"]
    assert (
        len(learn.recorder.values) == 8
        and len(learn.recorder.lrs) == 8 * len(learn.dls.train) == 56
    )
    assert (
        max(learn.recorder.lrs) > 20 * learn.recorder.lrs[0] and learn.recorder.values[-1][2] > 0.9
    )
    chances, labels = learn.get_preds()
    assert chances.shape == (15, 5) and torch.allclose(chances.sum(1), torch.ones(15))
    assert (chances.argmax(1) == labels).float().mean() == pytest.approx(learn.validate()[1])
    assert len(learn.get_preds(0)[1]) == 165 and len(learn.recorder.plot_loss(0).lines) == 2


def test_a_learner_fitted_by_hand_becomes_a_model(make, tmp_path):
    learn = fitted(make, epochs=8)
    result = zsdg.finish(learn, out=tmp_path / "model")
    assert result["dg"] > 80 and "by hand" in result["config"]["recipe"]
    learn.fit(1)
    assert same_weights(zsdg.load_model(tmp_path / "model"), result.model)
    assert scores(zsdg.evaluate(tmp_path / "model", DATA)) == scores(result)


def test_lr_find_leaves_the_weights_as_they_were(make):
    learn = make()
    before = weights(learn)
    assert 1e-6 < learn.lr_find(num_it=40).valley < 10
    assert (
        torch.equal(weights(learn), before) and learn.recorder.lrs[-1] > 1e3 * learn.recorder.lrs[0]
    )


def test_batches_and_results_are_shown(make):
    learn = fitted(make, epochs=6)
    learn.dls.show_batch(max_n=4)
    assert [len(axis.images) for axis in plt.gcf().axes] == [1] * 4
    learn.show_results(max_n=6)
    titles = [axis.get_title().split("\n") for axis in plt.gcf().axes if axis.images]
    assert len(titles) == 6 and sum(truth == guess for truth, guess in titles) >= 4


def test_gradient_clip_limits_the_main_update(make):
    norms = []

    class Norms(Callback):
        order = 99

        def before_step(self):
            grads = [p.grad for group in self.opt.param_lists for p in group if p.grad is not None]
            norms.append(torch.nn.utils.get_total_norm(grads).item())

    fitted(make, GradientClip(0.01), Norms())
    assert norms == pytest.approx([0.01] * 7, rel=1e-3)


def test_mixup_blends_images_and_labels(make):
    shares = []

    class Labels(Callback):
        def after_loss(self):
            shares.extend(self.y.amax(1).tolist() if self.training else [])

    mixed = fitted(make, MixUp(), Labels())
    assert 0.5 <= min(shares) < 0.9 and not torch.equal(weights(mixed), weights(fitted(make)))


def test_a_scheduler_sets_the_rate(make):
    still = fitted(make, ParamScheduler({"lr": SchedLin(0, 0)}))
    assert torch.equal(weights(still), weights(make())) and set(still.recorder.lrs) == {0}


def test_accumulation_holds_the_update_back(make):
    assert torch.equal(weights(fitted(make, GradientAccumulation(10_000))), weights(make()))


def test_early_stopping_and_the_csv_log(make):
    learn = fitted(make, EarlyStoppingCallback(min_delta=100), logger := CSVLogger(), epochs=9)
    logger.learn = learn
    assert len(learn.recorder.values) == len(logger.read_log()) == 2


def test_save_model_brings_back_the_best_epoch(make):
    kept = fitted(make, SaveModelCallback(min_delta=100), epochs=3)
    assert torch.equal(weights(kept), weights(fitted(make)))


def test_terminate_on_nan(make):
    class Poison(Callback):
        def before_batch(self):
            self.learn.xb = (self.x * (torch.nan if self.iter == 2 else 1),)

    assert fitted(make, TerminateOnNaNCallback(), Poison(), epochs=3).train_iter == 3


@pytest.mark.parametrize(
    ("method", "callback"), [("s-mtae", MixUp), ("cumix", MixUp), ("s-agg", ReduceLROnPlateau)]
)
def test_a_callback_that_cannot_apply_is_refused_by_name(method, callback, small):
    with pytest.raises(zsdg.InputError, match=f"{callback.__name__} can't apply to {method}"):
        zsdg.train(DATA, method=method, callbacks=[callback()], **small)


def test_train_gives_its_learner_and_obeys_its_callbacks(small):
    whole = zsdg.train(DATA, **HELD_OUT, **small)
    assert len(whole.learner.recorder.lrs) == len(whole.log["class"]) == 60
    stopped = zsdg.train(
        DATA, callbacks=[EarlyStoppingCallback(min_delta=100)], **HELD_OUT, **small
    )
    assert len(stopped.log["class"]) == 14


@pytest.mark.parametrize("name", [n for n, (method, _) in all_methods().items() if method.batched])
def test_a_pack_trains_the_weights_of_the_learner(name, small):
    changes = {"epochs": 0, "min_steps": 20, "batch_size": 24} | (
        {} if name == "socher" else {"layers": "8s"}
    )
    runs = [
        prepare(DATA, method=name, seed=seed, **HELD_OUT, **small | {"changes": changes})
        for seed in (0, 1)
    ]
    ours, theirs = (m.method.state_dict() for m in (train_pack(runs)[1], carry_out(runs[1]).model))
    assert all(torch.allclose(ours[key], theirs[key], atol=1e-4) for key in ours)


def test_the_graph_callback_feeds_its_recording_and_stands_down(make, monkeypatch):
    plain, learn = fitted(make), make()
    assert learn.cuda_graphs.wanted()
    for needy in (GradientClip(), ParamScheduler({})):
        with learn.added_cbs([needy]):
            assert not learn.cuda_graphs.wanted()
    # Without a GPU nothing is recorded, but the step still reads only the fixed tensors.
    monkeypatch.setattr(learner, "Captured", lambda step: step)
    monkeypatch.setattr(
        learner.CudaGraphs, "before_fit", lambda cb: setattr(cb.learn, "take_step", cb.replayed())
    )
    learn.fit(1)
    assert torch.allclose(weights(learn), weights(plain), atol=1e-4)
