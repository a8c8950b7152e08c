"""How many planted copies are found, and how many of a set's own images are called copies.

python -m tools.copies FILE.json NAME FOLDER [--validate]

FOLDER is anything that `zsdg train` reads. 150 of its images are each replaced by three burst
frames, three augmented versions or three resized ones. A version is found if it is linked to one
of its two siblings. This is counted for several limits and jumps, of which zsdg uses one pair.
With --validate, the default model is trained on bursts of 40 photos a class, and its validation
score is set beside its score on 60 fresh photos a class. The figures are stored under NAME.
"""

import argparse
import io
import itertools
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor

import zsdg
from tools.figures import store_figures
from zsdg.data import copies
from zsdg.data.benchmarks import load_data
from zsdg.data.domains import Domains
from zsdg.data.images import picture
from zsdg.data.likeness import thumbnail

BARS = list(itertools.product((0.03, 0.07, 0.15), (1.0, 4.0)))
PLANTED = 150


def _saved(image: Image.Image, quality: int) -> Image.Image:
    image.save(content := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(content)


def _moved(image: Image.Image, chance: random.Random, degrees: float, kept: float) -> Image.Image:
    "`image` turned by up to so many `degrees`, and cropped to at least `kept` of its sides."
    turned = image.rotate(chance.uniform(-degrees, degrees), Image.Resampling.BILINEAR)
    (width, height), share = image.size, chance.uniform(kept, 1)
    left, top = chance.uniform(0, 1 - share) * width, chance.uniform(0, 1 - share) * height
    return turned.resize(image.size, box=(left, top, left + share * width, top + share * height))


def burst(image: Image.Image, chance: random.Random) -> Image.Image:
    moved = _moved(image, chance, 3, 0.88)
    return _saved(ImageEnhance.Brightness(moved).enhance(chance.uniform(0.9, 1.1)), 80)


def augmented(image: Image.Image, chance: random.Random) -> Image.Image:
    image = ImageOps.mirror(image) if chance.random() < 0.5 else image
    image = _moved(
        image.rotate(chance.choice([0] * 9 + [90, 180, 270]), expand=True), chance, 15, 0.8
    )
    image = ImageEnhance.Brightness(image).enhance(chance.uniform(0.75, 1.25))
    return _saved(ImageEnhance.Color(image).enhance(chance.uniform(0.8, 1.2)), 75)


def resized(image: Image.Image, chance: random.Random) -> Image.Image:
    return _saved(ImageOps.scale(image, chance.uniform(0.4, 0.9)), chance.randint(50, 90))


def _row(image: Image.Image) -> Tensor:
    return torch.frombuffer(bytearray(thumbnail(image)), dtype=torch.uint8)


def _links(thumbnails: Tensor, labels: Tensor) -> Iterator[tuple[str, Tensor, Tensor]]:
    "For each class and each of `BARS`, its name and the rows that are linked."
    for label in labels.unique():
        (rows,) = (labels == label).nonzero(as_tuple=True)
        candidates, found = copies.compare(thumbnails[rows], max(BARS)[0])
        for limit, jump in BARS:
            own, place = copies.stand_out(found, limit, jump).nonzero(as_tuple=True)
            yield f"limit {limit}, jump {jump}", rows[own], rows[candidates[own, place]]


def measure(data: Domains) -> dict[str, dict[str, float]]:
    "In per cent, for each of `BARS`: the set's own images that have a copy, and the planted ones found."
    chance, labels = random.Random(0), torch.from_numpy(data.label)
    own = torch.stack([_row(picture(data.images, row, 320)) for row in range(len(labels))])
    counts: dict[str, dict[str, float]] = {}
    for bar, first, second in _links(own, labels):
        linked = 100 * len(torch.cat([first, second]).unique()) / len(labels)
        counts.setdefault(bar, dict.fromkeys(["own", "burst", "augmented", "resized"], 0.0))[
            "own"
        ] += linked
    chosen = chance.sample(range(len(labels)), min(PLANTED, len(labels)))
    others = np.setdiff1d(np.arange(len(labels)), chosen)
    source = torch.tensor([*np.repeat(chosen, 3), *others])
    for change in (burst, augmented, resized):
        versions = [
            _row(change(picture(data.images, row, 320), chance)) for row in chosen for _ in range(3)
        ]
        for bar, first, second in _links(
            torch.cat([torch.stack(versions), own[others]]), labels[source]
        ):
            found = torch.stack([first, second])[:, source[first] == source[second]].unique()
            counts[bar][change.__name__] += 100 * len(found) / len(versions)
    return {
        bar: {key: round(value, 1) for key, value in row.items()} for bar, row in counts.items()
    }


def validate(data: Domains, seed: int) -> dict[str, float]:
    "The validation score of a model that is trained on bursts, and its score on fresh photos."
    chance, fresh = random.Random(seed), []
    with tempfile.TemporaryDirectory() as folder:
        for label, name in enumerate(data.class_names):
            rows = chance.sample(np.flatnonzero(data.label == label).tolist(), 100)
            Path(folder, name).mkdir()
            for row, frame in itertools.product(rows[:40], range(3)):
                burst(picture(data.images, row), chance).save(
                    Path(folder, name, f"{row}-{frame}.jpg")
                )
            fresh += [(data.images[row], name) for row in rows[40:]]
        result = zsdg.train(folder)
    scored = zsdg.evaluate(result.model, pd.DataFrame(fresh, columns=["path", "label"]))
    return {"validation": result["validation"], "fresh": scored["all"]}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--validate", action="store_true")
    options = parser.parse_args()
    data, _ = load_data(options.folder)
    figures = {"images": len(data.label), "bars": measure(data)}
    if options.validate:
        figures["bursts"] = [validate(data, seed) for seed in range(5)]
    store_figures(options.out, [options.name], figures)


if __name__ == "__main__":
    main()
