"""What the site needs before and after nbdev builds it.

python -m tools.site prepare   link each page to its notebook, if ZSDG_REPOSITORY has an address
python -m tools.site check     fail on a dead or doubled link, leaked markup or a picture without alt text
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

ROOT = Path(__file__).resolve().parent.parent
LEAKS = r"\]\([^)\s]+\)|\*\*\w|^#\||__main__\.|\|\s*:?-{2,}|\$[^$\n]*\\\w+[^$\n]*\$|:::"


def prepare() -> None:
    address = os.environ.get("ZSDG_REPOSITORY")
    links = {"repo-url": address, "repo-subdir": "nbs", "repo-actions": ["source"]}
    (ROOT / "nbs/repository.yml").write_text(
        json.dumps({"website": links if address else {}}) + "\n"
    )


@cache
def _page(path: Path) -> BeautifulSoup:
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@cache
def _anchors(path: Path) -> set[str]:
    return {str(tag["id"]) for tag in _page(path).select("[id]")}


def _faults(path: Path) -> Iterator[str]:
    page = _page(path)
    for tag in page.select("a[href], img[src]"):
        link = urlsplit(str(tag.get("href") or tag.get("src")))
        target = (path.parent / unquote(link.path)).resolve() if link.path else path
        if link.scheme:
            if tag.name == "a" and not link.netloc:
                yield f"an address without a host: {link.geturl()}"
        elif not target.exists():
            yield f"a dead link to {link.path}"
        elif link.fragment and target.is_file() and unquote(link.fragment) not in _anchors(target):
            yield f"a dead link to {link.path}#{link.fragment}"
    yield from (
        "a picture without alt text" for tag in page.select("main img") if not tag.get("alt")
    )
    entries = [tag["href"] for tag in page.select("#quarto-sidebar a.sidebar-link[href]")]
    if len(set(entries)) < len(entries):
        yield "a page that stands twice in the sidebar"
    for text in page.select("main")[0].find_all(string=True):
        if not text.find_parent(["code", "pre", "math", "style", "script"]) and (
            leak := re.search(LEAKS, str(text))
        ):
            yield f"leaked markup: {leak[0]}"


def check() -> None:
    pages = [p for p in sorted((ROOT / "_docs").rglob("*.html")) if "site_libs" not in p.parts]
    faults = [f"{page.relative_to(ROOT)}: {fault}" for page in pages for fault in _faults(page)]
    if faults or not pages:
        sys.exit("\n".join(faults) or "there is no site in _docs")
    print(f"{len(pages)} pages have no dead link or leaked markup")


if __name__ == "__main__":
    {"prepare": prepare, "check": check}[sys.argv[1]]()
