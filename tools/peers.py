"""zsdg's default beside what one would write in its place, on a few images a class.

python -m tools.peers FILE.json NAME SOURCE [TARGET] [--foreign FOLDER]

SOURCE and TARGET are folders of CLASS/IMAGE. Without TARGET, other images of SOURCE are tested.
For each seed, 16 training and 20 test images of each of up to 24 classes are drawn, and each third of
the classes is unseen in turn. The means are stored in FILE.json under NAME.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from torch.nn.functional import normalize

from tools.figures import store_figures
from zsdg.model.scores import score
from zsdg.training.plans import prepare
from zsdg.training.runs import train_run

KEYS = ("dg", "zsdg", "harmonic", "all")


def draw(
    source: Path,
    target: Path | None,
    seed: int,
    shots: int = 16,
    tests: int = 20,
    classes: int = 24,
) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), []
    for folder in sorted(random.permutation(np.array(sorted(source.iterdir())))[:classes]):
        own = random.permutation(np.array(sorted(folder.iterdir())))
        others = (
            random.permutation(np.array(sorted((target / folder.name).iterdir())))
            if target
            else own[shots:]
        )
        rows += [(path, folder.name, "source") for path in own[:shots]]
        rows += [(path, folder.name, "target") for path in others[:tests]]
    return pd.DataFrame(rows, columns=["path", "label", "domain"])


def contest(table: pd.DataFrame, unseen: list[str], foreign: list[Path]) -> dict[str, Any]:
    run = prepare(table, target="target", unseen=unseen)
    record, split, size = train_run(run), run.split, run.vectors.shape[1]
    names, known = split.seen + split.unseen, np.concatenate([split.train, split.validation])
    x, tests = (
        normalize(torch.cat(list(run.inputs.read(rows)))[:, :size]).numpy()
        for rows in (known, split.test)
    )
    found = {"zero-shot": {key: record["zero_shot"][key] for key in KEYS}}
    peers = {
        "logistic regression": LogisticRegressionCV(Cs=[1, 10, 100, 1000], cv=4, max_iter=1000),
        "shrunk LDA": LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5),
    }
    for name, peer in peers.items():
        logits = torch.from_numpy(peer.fit(x, run.labels[known]).predict_proba(tests))
        padded = torch.nn.functional.pad(logits, (0, len(split.unseen)))
        found[name] = {"dg": score([padded], run.labels[split.test], names, len(split.seen))["dg"]}

    model, files = record.model, [run.data.images[row] for row in split.test]
    answers, truth = pd.DataFrame(model.predict(files)), np.array(names)[run.labels[split.test]]
    own = {
        "mean score": 100 * answers["score"].mean(),
        "right": 100 * (answers["label"] == truth).mean(),
    }
    among_seen = [row["none_of_these"] for row in model.predict(files, split.seen)]
    own["AUROC, left-out classes"] = roc_auc_score(np.isin(truth, split.unseen), among_seen)
    if foreign:
        doubts = [
            *answers["none_of_these"],
            *(row["none_of_these"] for row in model.predict(foreign)),
        ]
        own["AUROC, another set"] = roc_auc_score(np.arange(len(doubts)) >= len(files), doubts)
    return found | {"anchored": {key: record[key] for key in KEYS} | own}


def make_parser(description: str) -> argparse.ArgumentParser:
    def folder(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("name")
    parser.add_argument("source", type=folder)
    parser.add_argument("target", type=folder, nargs="?")
    return parser


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--foreign", type=Path, help="a folder with images of none of the classes")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    foreign = sorted(options.foreign.rglob("*.jpg")) if options.foreign else []
    rounds: dict[str, list[dict[str, float]]] = defaultdict(list)
    for seed in range(options.seeds):
        table = draw(options.source, options.target, seed)
        for third in range(3):
            unseen = sorted(set(table["label"]))[third::3]
            for name, scores in contest(table, unseen, foreign[:: len(foreign) // 60 + 1]).items():
                rounds[name].append(scores)
    means = {name: pd.DataFrame(rows).mean().round(3).to_dict() for name, rows in rounds.items()}
    store_figures(options.out, [options.name], means | {"rounds": 3 * options.seeds})


if __name__ == "__main__":
    main()
