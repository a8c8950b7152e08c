"""Made-up data in which a class is a colour, and its vector is that colour too."""

import subprocess
import sys

import numpy as np
import torch
from PIL import Image

from zsdg.data.domains import Domains

CLASSES = {
    "blue": (0, 0, 1), "cyan": (0, 1, 1), "green": (0, 1, 0), "magenta": (1, 0, 1),
    "red": (1, 0, 0), "white": (1, 1, 1), "yellow": (1, 1, 0),
}  # fmt: skip
DOMAINS = {"bright": 200, "dark": 150, "dim": 120}
QUICK = {"epochs": 0, "min_steps": 60, "batch_size": 24, "layers": "16s", "zoom": 0, "shift": 0}
SCORES = ("dg", "zsdg", "seen", "unseen", "harmonic", "per_class")
COMMAND = [sys.executable, "-c", "import sys; from zsdg.cli import main; sys.exit(main())"]


def pixels(colour, level, random, side=8):
    return (level * np.array(colour) + random.integers(50, size=(side, side, 3))).astype(np.uint8)


def write_tree(root, each=6):
    random = np.random.default_rng(0)
    for domain, level in DOMAINS.items():
        for name, colour in CLASSES.items():
            (root / domain / name).mkdir(parents=True)
            for number in range(each):
                Image.fromarray(pixels(colour, level, random)).save(
                    root / domain / name / f"p{number}.png"
                )
    return root


def write_vectors(path):
    path.write_text(
        "".join(
            f"{name} {r} {g} {b} 1\n"
            for name, (r, g, b) in (CLASSES | {"black": (0, 0, 0)}).items()
        )
    )
    return path


def colours(sizes=(6, 4, 5), side=8):
    """The same in memory, with so many images of each class in each domain."""
    random, table = np.random.default_rng(0), list(CLASSES.values())
    rows = [
        (d, c, n) for d, size in enumerate(sizes) for c in range(len(table)) for n in range(size)
    ]
    domain, label, number = np.array(rows).T
    images = np.stack([pixels(table[c], 160 + 4 * (-1) ** d * d, random, side) for d, c, _ in rows])
    return Domains(
        "colours",
        tuple(f"d{d}" for d in range(len(sizes))),
        tuple(CLASSES),
        torch.from_numpy(images).permute(0, 3, 1, 2).contiguous(),
        domain,
        label,
        number > 0,
        number == 0,
        number >= 0,
    )


def put(folder, colour, count, random, suffix="png"):
    """`count` new images of the class `colour` in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{colour}{random.integers(10**9)}.{suffix}" for _ in range(count)]
    for path in paths:
        Image.fromarray(pixels(CLASSES[colour], 160, random)).save(path)
    return paths


def scores(result):
    return {key: result[key] for key in SCORES}


def same_weights(first, second):
    ours, theirs = first.method.state_dict(), second.method.state_dict()
    return ours.keys() == theirs.keys() and all(
        torch.equal(ours[k].cpu(), theirs[k].cpu()) for k in ours
    )


def flags(options):
    """Python options as command-line ones."""
    plain = [f"--{key}={value}" for key, value in options.items() if key != "changes"]
    return plain + [f"--set={key}={value}" for key, value in options.get("changes", {}).items()]


def in_new_process(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
