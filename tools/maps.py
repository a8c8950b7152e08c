"""Makes the stored t-SNE maps of chapter 8 again, from the sets in data/.

python -m tools.maps FOLDER
"""

import sys
from pathlib import Path
from typing import Any

import zsdg
from tools.remake import ROOT, SETTINGS

PACS = dict(backbone="facebook/dinov2-small", target="cartoon")
RELATIVES = "tiger,lion,leopard,wolf,rose,tulip,poppy,orchid,skyscraper,castle,house,bridge"
# For each map: the data, its subsample, train's options, and the classes that are drawn.
MAPS: dict[str, tuple[str, str | None, dict[str, Any], str | None]] = {
    "cifar10": ("cifar10", "400,20,80", dict(vectors="glove-paper", setting=3), None),
    "cifar100": ("cifar100", "100,10,80", {}, RELATIVES),
    "pacs": ("pacs", None, PACS | dict(method="s-agg"), None),
    "pacs-sle-m1": ("pacs", None, PACS | dict(method="sle-m1"), None),
    "pacs-sle-m2": ("pacs", None, PACS | dict(method="sle-m2"), None),
}


def main(out: Path) -> None:
    for name, (data, subsample, options, classes) in MAPS.items():
        place = dict(root=ROOT / SETTINGS["folders"]["data"] / data, subsample=subsample)
        model = zsdg.train(data, **place, **options).model
        zsdg.tsne(model, data, classes=classes, **place).save(out / f"{name}.json")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
