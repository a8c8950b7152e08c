"""Two experiments that step outside the protocol on purpose. `tools.remake` runs them."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fastai.callback.core import Callback

import zsdg
from zsdg.data.benchmarks import load_data
from zsdg.devices import device_name
from zsdg.experiments.records import make_record, store
from zsdg.model.predictor import Predictor
from zsdg.networks.inputs import Resident
from zsdg.semantic.calibration import Calibration
from zsdg.training.batches import count_steps
from zsdg.training.plans import prepare
from zsdg.training.runs import score_rows, train_run


def unrotated(data: str, out: str, root: str | None, subsample: str | None) -> None:
    "Socher's baseline without any change of domain: the upright test split is the target."
    upright = load_data(data, root, subsample)[0]
    upright = upright.subset(upright.domain == 0)
    halves = replace(
        upright,
        domain_names=("train", "test"),
        domain=upright.test.astype(np.int64),
        original=None,
        variant=upright.variant_with("unrotated"),
    )
    for backbone in ("small", "timm/resnet18.a1_in1k"):
        zsdg.sweep(
            halves,
            methods="socher",
            targets="test",
            seeds=2,
            backbone=backbone,
            vectors="glove-paper",
            out=out,
        )


class Peek(Callback):  # type: ignore[misc]
    "Scores the target twenty times during training, which no honest run may do."

    run_valid = False

    def before_fit(self) -> None:
        self.history: list[dict[str, Any]] = []

    def after_batch(self) -> None:
        run, method = self.learn.prepared, self.learn.method
        if (count_steps(run) - self.learn.train_iter) % max(1, count_steps(run) // 20) == 0:
            unseen = run.vectors[len(run.split.seen) :]
            plain = Predictor(method.eval(), Calibration(method.seen[:0]), unseen)
            self.history.append(score_rows(run, plain, run.split.test))
            method.train()


def shortcuts(data: str, out: str, root: str | None, subsample: str | None) -> None:
    "One honest run, with what the best epoch and turned training images would have reported."
    run = prepare(data, root=root, subsample=subsample, callbacks=[peek := Peek()])
    # The target's copies of training pictures are in no split, so they have to be loaded too.
    found = run.data
    everything = Resident(torch.as_tensor(found.images).to(run.device), np.arange(len(found.label)))
    run = replace(run, inputs=everything)
    model = train_run(run).model
    copies = np.flatnonzero(found.train & (found.domain == found.domain[run.split.test[0]]))
    extra = {"leaked_dg": score_rows(run, model.predictor(model.seen + model.unseen), copies)["dg"]}
    for metric in ("dg", "zsdg"):
        curve = [scores[metric] for scores in peek.history]
        extra |= {f"last_{metric}": curve[-1], f"peeked_{metric}": max(curve)}
    config = model.config | {"variant": found.variant_with("shortcuts")}
    store(Path(out), make_record(config, model.scores | extra, None, device_name(run.device)))


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["unrotated", "shortcuts"])
    parser.add_argument("data")
    for option in ("--out", "--root", "--subsample"):
        parser.add_argument(option)
    options = vars(parser.parse_args(arguments))
    {"unrotated": unrotated, "shortcuts": shortcuts}[options.pop("study")](**options)
    return 0
