"""Tidies the outputs that `nbdev_test --save` stored, for the site.

A progress bar redraws one line many times, of which a terminal would keep the last. Notes on
stderr name temporary folders, and go altogether.
"""

import json
from pathlib import Path


def as_shown(text: str) -> list[str]:
    "The lines that a terminal is left with after `text`."
    last = (line.rstrip("\r").split("\r")[-1].rstrip() for line in text.split("\n"))
    return [f"{line}\n" for line in last if line and "█" not in line]


def tidy(path: Path) -> None:
    notebook = json.loads(path.read_text())
    for cell in notebook["cells"]:
        for output in list(cell.get("outputs", [])):
            if "\r" in (text := "".join(output.get("text", ""))):
                output["text"] = as_shown(text)
            if output.get("name") == "stderr" or output.get("text") == []:
                cell["outputs"].remove(output)
    path.write_text(json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    for notebook in (Path(__file__).parents[1] / "nbs").rglob("*.ipynb"):
        tidy(notebook)
