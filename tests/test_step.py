"""One step for the Learner and for packs, with and without a recording."""

import pytest
import torch
from fastai.callback.hook import ActivationStats
from fastai.callback.schedule import ParamScheduler
from fastai.callback.training import GradientClip
from made import colours
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import zsdg
from zsdg.experiments import workers
from zsdg.experiments.packs import train_pack
from zsdg.methods.agg import Agg
from zsdg.methods.registry import METHODS, all_methods
from zsdg.training import graphs
from zsdg.training.learner import MethodLearner, fit_recipe
from zsdg.training.method import descend, total
from zsdg.training.plans import prepare
from zsdg.training.runs import train_run

DATA = colours((6, 12, 12, 12))
NAMES = [name for name, (method, _) in all_methods().items() if method.batched] + ["two-rates"]


class TwoRates(Agg):
    """Neither optimiser has the recipe's rate."""

    def optimizers(self):
        slow = torch.optim.SGD(self.encoder.parameters(), 1e-4, fused=True)
        return [slow, torch.optim.SGD(self.head.parameters(), 0.3, fused=True)]

    def step(self, batch, optimizers, phase):
        for optimizer in optimizers:
            descend(optimizer, total(losses := self.losses(batch)))
        return losses


@pytest.fixture
def run_of(small, monkeypatch):
    monkeypatch.setitem(METHODS, "two-rates", (TwoRates, {}))

    def make(name="s-agg", **more):
        changes = {"epochs": 0, "min_steps": 20, "batch_size": 24}
        changes |= {} if name == "socher" else {"layers": "8s"}
        return prepare(
            DATA, method=name, target="d0", unseen="cyan", **small | {"changes": changes} | more
        )

    return make


class HostReads(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        reads = {"item", "tolist", "numpy", "cpu", "nonzero", "__bool__", "__float__", "__int__"}
        self.count += getattr(function, "__name__", "") in reads
        return function(*arguments, **options or {})


class Recording(TorchDispatchMode):
    """Stands in for a CUDA graph: the same operators on the same memory, and no Python between them."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        output = operator(*arguments, **options or {})
        if (
            operator.namespace == "aten"
            and not operator.is_view
            and torch.Tag.inplace_view not in operator.tags
        ):
            self.calls.append((operator, arguments, options or {}, output))
        return output

    @torch.no_grad()
    def replay(self):
        for operator, arguments, options, output in self.calls:
            again = operator(*arguments, **options)
            for old, new in zip(tree_leaves(output), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def recordings(monkeypatch):
    made = []

    def record(work):
        with HostReads() as reads, Recording() as recording:
            work()
        assert not reads.count
        made.append(recording)
        return recording.replay

    monkeypatch.setattr(graphs, "can_record", lambda device: True)
    monkeypatch.setattr(graphs, "record", record)
    return made


def assert_same(first, second):
    torch.testing.assert_close(
        first.method.state_dict(), second.method.state_dict(), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("name", NAMES)
def test_the_learner_and_a_pack_train_the_same_weights_recorded_or_not(name, run_of, request):
    run = run_of(name)
    plain = train_run(run).model
    assert_same(train_pack([run_of(name, seed=1), run])[1], plain)
    recordings = request.getfixturevalue("recordings")
    assert_same(train_run(run).model, plain)
    assert_same(train_pack([run])[0], plain)
    assert len(recordings) == (4 if name.endswith("fc") else 2)


def test_a_second_optimiser_reaches_its_own_peak(run_of):
    rates = train_run(run_of("two-rates")).learner.step.rates
    rates.schedule(1)
    rates.follow()
    assert rates.others[0]["lr"] == pytest.approx(0.3)


def test_the_stand_in_catches_a_step_that_cannot_be_recorded(run_of, recordings, monkeypatch):
    losses = Agg.losses
    monkeypatch.setattr(
        Agg, "losses", lambda self, batch: (batch.progress.item(), losses(self, batch))[1]
    )
    with pytest.raises(AssertionError):
        train_pack([run_of()])


def test_the_host_waits_for_epochs_and_not_for_steps(run_of, recordings):
    def reads(batch_size):
        learn = MethodLearner(
            run_of(changes={"epochs": 2, "min_steps": 0, "batch_size": batch_size})
        )
        with HostReads() as counted:
            fit_recipe(learn)
        return counted.count

    assert reads(6) == reads(48)


@pytest.mark.parametrize("make", [GradientClip, ActivationStats, lambda: ParamScheduler({})])
def test_nothing_is_recorded_for_a_callback_that_looks_into_steps(make, run_of, recordings):
    assert len(train_run(run_of(callbacks=[make()])).log["class"]) == 20 and not recordings


def test_a_learner_that_would_record_validates_before_any_fit(small, recordings):
    learn = zsdg.learner(DATA, **small)
    assert learn.validate()[1] == pytest.approx(
        torch.eq(*learn.get_preds(with_decoded=True)[1:]).float().mean()
    )


def test_a_model_stays_on_the_device_that_it_was_trained_on(run_of, monkeypatch):
    model, asked = train_run(run_of()).model, []
    monkeypatch.setattr(
        "zsdg.model.core.pick_device", lambda name: asked.append(name) or torch.device("cpu")
    )
    model.predict(DATA.images[:1])
    assert asked == ["cpu"]


def test_a_pack_that_fails_is_halved_aloud_and_never_hidden(run_of, monkeypatch, capsys):
    sizes, fitting = [], 2

    def cramped(runs):
        sizes.append(len(runs))
        if len(runs) > fitting:
            raise MemoryError
        return train_pack(runs)

    runs = [run_of(seed=seed) for seed in range(5)]
    monkeypatch.setattr(workers, "train_pack", cramped)
    records = workers.work(runs)
    assert sizes == [5, 2, 3, 1, 2] and "a pack of 5 runs failed" in capsys.readouterr().err
    assert [r["scores"]["per_class"] for r in records] == [
        train_run(run)["per_class"] for run in runs
    ]
    fitting = 0
    assert all("MemoryError" in record["error"] for record in workers.work(runs))
