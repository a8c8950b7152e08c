"""Fits the constants of zero-shot and anchored, and writes them into the package.

python -m tools.constants SET [SET ...] [--images N] [--steps N] [--out FILE.json]

Each SET is a folder of DOMAIN/CLASS/IMAGE, with classes named in words. Small tasks are drawn from
them, as users would pose them, and gradient descent makes the right answers most likely.
"""

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import trange

import zsdg
from zsdg.methods.anchored import Anchored, Examples
from zsdg.methods.interface import MethodSpec
from zsdg.methods.neighbours import Field
from zsdg.methods.recipes import Recipe
from zsdg.methods.zero_shot import Constants, ZeroShot
from zsdg.model.teaching import as_anchored
from zsdg.storage import ASSETS

START = dict.fromkeys(Constants._fields, 1.0) | {
    **dict.fromkeys(("offset_nuisance", "photo_ridge", "shortest", "name_fit", "reach"), 0.3),
    **dict.fromkeys(("noise", "prevalence"), 0.2),
    **dict.fromkeys(
        (
            "none_slope",
            "none_nearby_slope",
            "midpoint",
            "caution",
            "model_weight",
        ),
        0.5,
    ),
    **dict.fromkeys(
        (
            "inner",
            "usual_length",
            "prior_classes",
            "dump_classes",
            "presence",
            "none_novelty",
            "field_weight",
        ),
        2.0,
    ),
    **dict.fromkeys(("name_ridge", "familiar", "neighbours"), 4.0),
    **dict.fromkeys(("name_images", "photo_images"), 200.0),
    "shortest_images": 30.0,
    **dict.fromkeys(("sharpness", "travel"), 8.0),
}
NONE = -1  # the label of an image that shows no listed class


@dataclass(frozen=True)
class ImageSet:
    "Each class's name vector (C, D), and for each domain, each class's features (n, F)."

    names: Tensor
    domains: list[list[Tensor]]
    background: Tensor


def read_set(folder: Path, images: int) -> ImageSet:
    model, domains = as_anchored(zsdg.load_model("zero-shot")), sorted(folder.iterdir())
    names = sorted(set.intersection(*({c.name for c in d.iterdir()} for d in domains)))

    def features(place: Path) -> Tensor:
        files = sorted(place.iterdir())
        return torch.from_numpy(
            zsdg.embed(model, random.Random(0).sample(files, min(images, len(files))))
        )

    found = [[features(domain / name) for name in names] for domain in domains]
    return ImageSet(model.look_up(names, {}), found, cast(Tensor, model.method.spec.background))


@dataclass(frozen=True)
class Task:
    "What a model is given, and the `tests` (N, F) whose `truth` (N,) it should find."

    spec: MethodSpec
    examples: Examples
    tests: Tensor
    truth: Tensor


def _photo_counts(dice: random.Random, classes: int, dump: bool) -> list[tuple[int, int]]:
    "How many photos each class has, from the source and from the site of the tests."
    usual, rest = dice.choice([2, 4, 8, 11, 11, 14]), range(classes - 1)
    if dice.random() < 0.15:
        usual = min(dice.choice([40, 120]), 800 // classes)
    kinds = {
        "a third by name": [(usual * (n % 3 > 0), 0) for n in range(classes)],
        "names alone": [(0, 0)] * classes,
        "one photo": [(1, 0), *((usual, 0) for _ in rest)],
        "a new site": [(0, dice.choice([1, 3, 3])), *((usual, 0) for _ in rest)],
        "corrections": [(usual, dice.choice([0, 0, 1, 4])) for _ in range(classes)],
        "uneven": [(dice.choice([0, 1, 3, 12]), 0) for _ in range(classes)],
        "a few": [(dice.choice([1, 3, 8]) * (n < dice.choice([1, 2])), 0) for n in range(classes)],
    }
    odds = [1, 1, 0, 0, 0, 0, 0] if dump else [6, 3, 2, 3, 1, 1, 1]
    return dice.choices(list(kinds.values()), odds)[0]


def draw_task(dice: random.Random, sets: list[ImageSet], dump: bool) -> Task:
    "With a `dump`, some of its images are answered, and the tests are the others and a few new ones."
    own, foreign = dice.sample(sets, 2)
    source, site = dice.sample(own.domains, 2) if own.domains[1:] else own.domains * 2
    site = source if dice.random() < 0.2 else site
    order = dice.sample(range(len(own.names)), len(own.names))
    if dice.random() < 0.3:  # classes that are alike
        order = (own.names @ own.names[order[0]]).argsort(descending=True).tolist()
    count = dice.choice([2, 3, 5, 6, 7, 8, 10, 12, 16])
    classes = dice.sample(order[:count], len(order[:count]))
    occurring = dice.sample(classes, dice.choice([1, 2])) if dice.random() < 0.25 else classes
    photos, tests = [], []
    for label, (old, new) in enumerate(_photo_counts(dice, len(classes), dump)):
        here, there = (list(domain[classes[label]]) for domain in (source, site))
        dice.shuffle(here)
        dice.shuffle(there)
        old = min(old, len(here) * 3 // 4 if source is site else old)
        there = here[old:] if source is site else there
        size = round(45 * 0.25 ** dice.random()) if dump else 10
        photos += [(x, label) for x in here[:old] + there[:new]]
        tests += [(x, label) for x in there[new:][:size] if classes[label] in occurring]
    if not dump or dice.random() < 0.3:
        elsewhere, left_out = dice.choice(foreign.domains), [site[n] for n in order[count:]]
        for group in [elsewhere] * 4 + [left_out] * bool(left_out):
            tests.append((dice.choice(list(dice.choice(group))), NONE))
    idle = foreign.names[dice.sample(range(len(foreign.names)), dice.choice([0, 0, 0, 1, 2]))]
    dice.shuffle(tests)
    features, labels = zip(*photos, *tests, strict=True)
    names = torch.cat([own.names[classes], idle, own.background[None]])
    answers = dice.choice([0, 0, 1, 2, 2, 2]) * count if dump else None
    return _task(torch.stack(features), torch.tensor(labels), names, len(photos), answers)


def _task(
    features: Tensor, labels: Tensor, names: Tensor, photos: int, answers: int | None
) -> Task:
    "The first rows are `photos`, and the last of `names` is the background."
    # A few hundred vectors span few dimensions, and the model doesn't mind which way they are turned.
    output, inner = features.tensor_split([names.shape[1]], dim=1)
    axes, inner_axes = torch.linalg.qr(torch.cat([output, names]).T)[0], torch.linalg.qr(inner.T)[0]
    features, names = torch.cat([output @ axes, inner @ inner_axes], dim=1), names @ axes
    known, rows = torch.arange(len(labels)) < photos, torch.arange(photos, len(labels))
    dump = rows[:0] if answers is None else rows[len(rows) // 5 :]
    if answers:
        field = Field(features[dump], 0, Constants(*torch.tensor(list(START.values()))))
        known[dump[field.questions(torch.ones(len(dump)), min(answers, len(dump) // 4))]] = True
        known &= labels != NONE
    spec = MethodSpec(features.shape[1:], 1, names[:-1], background=names[-1])
    examples = Examples(features[known].half(), labels[known], features[dump].half(), dump)
    return Task(spec, examples, features[~known], labels[~known])


def loss(task: Task, constants: Tensor) -> Tensor:
    "The mean negative log-chance of the truth. A class with one photo beside many counts more."
    examples, method = task.examples, ZeroShot(task.spec, Recipe())
    counts, listed = examples.labels.bincount(minlength=len(task.spec.seen)), task.truth != NONE
    method.constants, embeddings = constants, task.tests[:, : task.spec.seen.shape[1]]
    if len(examples.features) or len(examples.unlabelled):
        method = Anchored(task.spec, Recipe())
        method.constants = constants
        method.learn(examples, task.spec.seen)
        embeddings = method.projection(task.tests)
    logits = method.classify(embeddings)
    none = method.none_log_odds(embeddings.detach(), logits.detach().amax(1), logits)
    lone = (counts == 1) & (counts.max() > 3) & (len(examples.unlabelled) == 0)
    return functional.binary_cross_entropy_with_logits(
        none, (~listed).float()
    ) + functional.cross_entropy(
        logits[listed], task.truth[listed], 1.0 + lone / 2, label_smoothing=0.002
    )


def fit(sets: list[ImageSet], steps: int) -> dict[str, float]:
    dice, logarithms = random.Random(0), torch.tensor(list(START.values())).log().requires_grad_()
    optimizer = torch.optim.Adam([logarithms], 0.06, betas=(0.8, 0.95))
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in trange(steps):
        for dump in (False, False, False, False, False, True, True):
            loss(draw_task(dice, sets, dump), logarithms.exp()).backward()
        torch.nn.utils.clip_grad_norm_(logarithms, 3.0, error_if_nonfinite=True)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return {n: round(value, 3) for n, value in zip(START, logarithms.exp().tolist(), strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=150, help="of each class and domain")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=ASSETS / "constants.json")
    options = parser.parse_args()
    found = fit([read_set(folder, options.images) for folder in options.sets], options.steps)
    options.out.write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main()
