"""Accuracy on a dump against the number of answers, and what right labels do in awkward places.

python -m tools.teaching FILE.json NAME SOURCE [TARGET]

SOURCE and TARGET are folders of CLASS/IMAGE. The dump is an uneven draw from TARGET, or else from
other images of SOURCE. The means over three seeds are stored in FILE.json under NAME.
"""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression

import zsdg
from tools.figures import store_figures
from tools.peers import draw, make_parser

ROUNDS = 4  # of one answer a class


def right(model: Any, images: pd.DataFrame) -> float:
    labels = [row["label"] for row in zsdg.predict(model, list(images["path"]))]
    return float(100 * (images["label"] == labels).mean())


def taught(names: list[str], *tables: pd.DataFrame) -> Any:
    photos = pd.concat(tables)[["path", "label"]]
    return zsdg.teach("zero-shot", photos if len(photos) else None, classes=names).model


def with_teach(model: Any, dump: pd.DataFrame, chosen: bool) -> Iterator[float]:
    "The accuracy before and after each round of questions, which are `chosen` by ask or random."
    count, files = dump["label"].nunique(), list(dump["path"])
    yield right(model, dump)
    for number in range(ROUNDS):
        asked = files[number * count :][:count]
        if chosen:
            asked = [row["path"] for row in zsdg.ask(model, files, count=count)]
        answers = dump.loc[dump["path"].isin(asked), ["path", "label"]]
        model = zsdg.teach(model, answers, unlabelled=files).model
        yield right(model, dump)


def with_probe(photos: pd.DataFrame, dump: pd.DataFrame) -> Iterator[float]:
    "The same for logistic regression, with answers for the k-means medoids."
    both, truth = pd.concat([dump, photos]), dump["label"].to_numpy()
    features, own = zsdg.embed("zero-shot", list(both["path"])), slice(len(dump))
    yield np.nan
    for number in range(1, ROUNDS + 1):
        clusters = KMeans(number * len(set(truth)), n_init=3, random_state=0)
        asked = np.unique(clusters.fit_transform(features[own]).argmin(0))
        rows = [*asked, *range(len(dump), len(both))]
        probe = LogisticRegression(C=100, max_iter=1000, class_weight="balanced")
        found = probe.fit(features[rows], both["label"].iloc[rows]).predict(features[own])
        found[asked] = truth[asked]
        yield float(100 * (found == truth).mean())


def gains(names: list[str], source: pd.DataFrame, dump: pd.DataFrame) -> dict[str, float]:
    "What right labels add to the accuracy on other images, where they could do harm."

    def gain(before: Any, photos: pd.DataFrame, tests: pd.DataFrame) -> float:
        return right(zsdg.teach(before, photos[["path", "label"]]), tests) - right(before, tests)

    one, three = [], []
    for name in names[:6]:
        before, own = taught(names, source[source["label"] != name]), dump[dump["label"] == name]
        one.append(gain(before, source[source["label"] == name][:1], own))
        three.append(gain(before, own[:3], dump.drop(own.index[:3])))
    before = taught(names, source)
    hardest = dump.iloc[
        np.argsort([row["score"] for row in before.predict(list(dump["path"]))])[:20]
    ]
    return {
        "one photo": float(np.mean(one)),
        "three from the dump": float(np.mean(three)),
        "twenty corrections": gain(before, hardest, dump.drop(hardest.index)),
    }


def trial(table: pd.DataFrame, seed: int) -> dict[str, Any]:
    table, random = table.astype({"path": str}), np.random.default_rng(seed)
    names = random.permutation(sorted(set(table["label"]))).tolist()
    source, target = (table[table["domain"] == domain] for domain in ("source", "target"))
    sizes = np.geomspace(60, 12, len(names)).round().astype(int)
    parts = [target[target["label"] == n][:size] for n, size in zip(names, sizes, strict=True)]
    dump, found = pd.concat(parts).sample(frac=1, random_state=seed), dict[str, Any]()
    starts = {"names": source[:0], "photos": source[~source["label"].isin(names[seed::3])]}
    for start, photos in starts.items():
        model = taught(names, photos)
        found[f"{start}: ask and teach"] = list(with_teach(model, dump, chosen=True))
        found[f"{start}: random questions and teach"] = list(with_teach(model, dump, chosen=False))
        found[f"{start}: medoids and logistic regression"] = list(with_probe(photos, dump))
    return found | gains(names, source, dump)


def main() -> None:
    options = make_parser(__doc__).parse_args()
    trials = [
        trial(draw(options.source, options.target, seed, shots=12, tests=60, classes=16), seed)
        for seed in range(3)
    ]
    means = {key: np.mean([own[key] for own in trials], 0).round(1) for key in trials[0]}
    figures = json.loads(pd.Series({key: mean.tolist() for key, mean in means.items()}).to_json())
    store_figures(options.out, [options.name], figures)


if __name__ == "__main__":
    main()
