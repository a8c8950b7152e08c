"""fastai's features, each with its effect, on a plain, a meta-learning and an adversarial method."""

import copy

import matplotlib.pyplot as plt
import numpy as np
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
from fastai.data.transforms import Normalize
from fastai.interpret import ClassificationInterpretation
from fastai.losses import LabelSmoothingCrossEntropy
from fastai.optimizer import SGD, Optimizer
from fastai.vision.augment import aug_transforms
from made import CLASSES, colours, same_weights, scores

import zsdg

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
    assert result["dg"] > 80 and result["config"]["by_hand"] and "by hand" in str(result)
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


def test_another_loss_function_trains(make):
    def with_loss(loss_func, *callbacks):
        learn = make()
        learn.loss_func = loss_func
        learn.fit(1, cbs=list(callbacks))
        return learn.loss_log

    for callbacks in ([], [MixUp()]):
        usual = fitted(make, *copy.deepcopy(callbacks)).loss_log
        same, smooth = (with_loss(LabelSmoothingCrossEntropy(eps), *callbacks) for eps in (0, 0.9))
        name = next(iter(usual))
        assert torch.allclose(same[name][:3], usual[name][:3], rtol=1e-2)
        assert not torch.allclose(smooth[name], usual[name], rtol=1e-3)


def test_a_loss_function_that_cannot_apply_is_refused(small):
    learn = zsdg.learner(DATA, method="s-mtae", **small)
    learn.loss_func = LabelSmoothingCrossEntropy()
    with pytest.raises(zsdg.InputError, match="loss_func can't apply to s-mtae"):
        learn.fit(1)


class Inputs(Callback):
    def before_fit(self):
        self.batches = []

    def before_batch(self):
        self.batches += [self.x] if self.training else []


def test_after_batch_and_the_batch_size_act(make):
    learn = make()
    learn.dls.train.after_batch = lambda batch: (0 * batch[0], batch[1])
    learn.dls.bs = 12
    learn.fit(1, cbs=(seen := Inputs()))
    assert [len(x) for x in seen.batches] == [12] * 14 and not any(x.any() for x in seen.batches)


def test_fastais_augmentation_varies_training_and_tta(make):
    learn = make()
    before = learn.get_preds()[0]
    learn.dls.add_tfms(aug_transforms(max_lighting=0.8, p_lighting=1), "after_batch")
    assert torch.allclose(learn.get_preds()[0], before, atol=1e-4)
    learn.fit(2, cbs=(varied := Inputs()))
    fitted(make, plain := Inputs(), epochs=2)
    assert not any(map(torch.allclose, varied.batches, plain.batches))
    (averaged, labels), (once, _) = learn.tta(n=2), learn.get_preds()
    assert averaged.shape == (len(labels), 5) and not torch.allclose(averaged, once)


def test_a_transform_that_cannot_apply_is_refused(small, towers):
    learn = zsdg.learner(DATA, **small)
    learn.dls.add_tfms([Normalize.from_stats([0.5] * 3, [0.2] * 3, cuda=False)], "after_batch")
    with pytest.raises(zsdg.InputError, match=r"Normalize can't apply.*saved model"):
        learn.fit(1)
    learn = zsdg.learner(DATA, method="s-agg", backbone=towers)
    learn.dls.train.after_batch.add(aug_transforms())
    with pytest.raises(zsdg.InputError, match="not pictures"):
        learn.fit(1)


def test_another_optimiser_steps(make):
    learn = make()
    learn.opt_func, before = SGD, weights(learn)
    learn.fit_one_cycle(1, 0.01)
    assert isinstance(learn.opt, Optimizer) and not torch.equal(weights(learn), before)
    assert not torch.equal(weights(learn), weights(fitted(make)))


@pytest.mark.parametrize("inputs", ["pixels", "features", "finetune"])
def test_interpretation_and_prediction(inputs, clean, small, towers):
    more = (
        {}
        if inputs == "pixels"
        else {"backbone": towers, "changes": {}, "finetune": inputs == "finetune"}
    )
    learn = zsdg.learner(clean, method="s-agg", unseen="cyan,yellow", **small | more)
    learn.fit(3)
    (chances, labels), found = learn.get_preds(), ClassificationInterpretation.from_learner(learn)
    matrix = found.confusion_matrix()
    assert matrix.shape == (5, 5) and matrix.trace() == (chances.argmax(1) == labels).sum()
    found.plot_top_losses(4)
    drawn, worst = [axis for axis in plt.gcf().axes if axis.images], found.top_losses(4)[1]
    for axis, label in zip(drawn, labels[worst], strict=True):
        name, shown = learn.dls.vocab[label], np.asarray(axis.images[0].get_array(), float)
        assert axis.get_title().split("/")[1].strip() == name
        assert tuple(shown.mean((0, 1)) > 0.5 * shown.max()) == CLASSES[name]
    name, number, own = learn.predict(learn.prepared.data.images[learn.dls.valid.items[0]])
    assert name == learn.dls.vocab[number] and torch.allclose(own, chances[0], atol=1e-2)
    plt.close("all")


@pytest.mark.parametrize("method", ["s-agg", "s-fc"])
def test_freezing_and_unfreezing(towers, method):
    learn = zsdg.learner(DATA, method=method, backbone=towers, finetune=True)
    backbone = learn.method.spec.backbone
    linear = [m.weight for m in backbone.modules() if type(m) is torch.nn.Linear]
    before = [weight.clone() for weight in linear]
    learn.freeze()
    learn.fit(1, reset_opt=True)
    assert all(map(torch.equal, linear, before))
    learn.unfreeze()
    assert all(weight.requires_grad for weight in backbone.parameters())
    learn.fit(1)
    assert not any(map(torch.equal, linear, before))


@pytest.mark.parametrize("frozen", [False, True])
def test_a_backbones_batch_norm_can_be_frozen(frozen, vectors, tmp_path):
    import timm

    timm.models.save_for_hf(timm.create_model("test_resnet"), tmp_path, safe_serialization=True)
    changes = {"frozen_norm": frozen, "min_steps": 2, "epochs": 0, "batch_size": 4}
    result = zsdg.train(DATA, backbone=tmp_path, vectors=vectors, finetune=True, changes=changes)
    means = [
        b for name, b in result.model.method.spec.backbone.named_buffers() if "running_mean" in name
    ]
    assert means and all(mean.any() != frozen for mean in means)
    assert ("frozen_norm" in result["config"]["options"]) == frozen
