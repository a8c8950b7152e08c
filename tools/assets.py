"""Writes the package's own assets again.

python -m tools.assets [FOLDER OF FASHION-MNIST]
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize

from zsdg.data.archives import SAMPLE, read_fashion
from zsdg.data.benchmarks import BENCHMARKS
from zsdg.data.domains import ranks
from zsdg.hub import locate
from zsdg.semantic.classes import EVERYDAY
from zsdg.semantic.encoders import DEFAULT_ENCODER, PACKAGED, _encode, prompt


def write_vectors() -> None:
    "The default encoder's vectors for the benchmarks' classes and the everyday things."
    names = [*EVERYDAY, *(name for benchmark in BENCHMARKS.values() for name in benchmark.classes)]
    folder, origin = locate(DEFAULT_ENCODER, text=True)
    texts = sorted(set(map(prompt, names)))
    vectors = normalize(torch.cat(list(_encode(folder, origin, texts)))).half().numpy()
    described = asdict(origin)  # its commit pins the other files
    del described["parts"]
    np.savez_compressed(PACKAGED, texts=texts, vectors=vectors, origin=json.dumps(described))


def write_sample(folder: Path) -> None:
    "The first 450 training and 200 test images of each class."
    if (fashion := read_fashion(folder)) is None:
        raise SystemExit(f"Fashion-MNIST is not in {folder}")
    data = fashion.subset(ranks(fashion.label) < 450 + 200)
    np.savez_compressed(SAMPLE, images=np.asarray(data.images), labels=data.label.astype(np.uint8))


if __name__ == "__main__":
    write_vectors()
    for given in sys.argv[1:]:
        write_sample(Path(given))
