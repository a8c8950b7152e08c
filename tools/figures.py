"""The JSON files in which the tools keep what they measured."""

import json
from collections.abc import Sequence
from pathlib import Path


def store_figures(path: Path, keys: Sequence[str], figures: object) -> None:
    "Print `figures`, and put them into the file under those nested `keys`. The rest of it stays."
    stored = inner = json.loads(path.read_text()) if path.exists() else {}
    for key in keys[:-1]:
        inner = inner.setdefault(key, {})
    inner[keys[-1]] = figures
    path.write_text(json.dumps(stored, indent=1) + "\n")
    print(keys[-1], figures)
