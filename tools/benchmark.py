"""Times each part of zsdg beside a bound from the same run. It needs nothing but a clone, on Linux.

python -m tools.benchmark FILE.json [PART ...]     parts: training, labelling, start, commands, scale
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from PIL import Image

import zsdg
from tools.baselines import ONNX, PIPELINE, exported, plain_pytorch, stock_transformers
from zsdg.data.archives import read_sample
from zsdg.data.benchmarks import BENCHMARKS
from zsdg.data.images import picture
from zsdg.devices import device_name, pick_device
from zsdg.experiments.records import make_record, record_path
from zsdg.methods.anchored import Anchored
from zsdg.methods.interface import MethodSpec, SourceFeatures
from zsdg.methods.recipes import Recipe
from zsdg.networks.backbones import DEFAULT_BACKBONE, open_backbone
from zsdg.semantic.focus import everyday_things
from zsdg.storage import file_digest
from zsdg.training.plans import prepare
from zsdg.training.runs import train_run

Row = dict[str, Any]
BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # as after an ordinary install
PEAK = """
import atexit, sys
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print(peak(), file=sys.stderr))
"""


def timed(work: Callable[[], object]) -> Row:
    start = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - start}


def in_new_process(code: str, *arguments: object) -> Row:
    "The `seconds` and peak `megabytes` of Python `code`."
    line, start = (
        [sys.executable, "-c", f"{PEAK}\n{code}", *map(str, arguments)],
        time.perf_counter(),
    )
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | BYTECODE)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return {
        "seconds": time.perf_counter() - start,
        "megabytes": int(done.stderr.split()[-1]) / 1024,
    }


def command(*arguments: object) -> Row:
    return in_new_process("from zsdg.cli import main; sys.exit(main())", *arguments)


def row(what: str, found: Row, bound: str = "", seconds: float = 0) -> Row:
    ratio = {"bound": bound, "ratio": round(found["seconds"] / seconds, 2)} if seconds else {}
    return {"what": what, **{key: round(value, 3) for key, value in found.items()}, **ratio}


def quickest(work: Callable[[], Row]) -> Row:
    return min((work() for _ in range(3)), key=lambda found: found["seconds"])


def training(folder: Path) -> Iterator[Row]:
    def means(scores: tuple[Any, ...]) -> Row:
        return {key: fmean(each[key] for each in scores) for key in ("seconds", "dg", "zsdg")}

    # Each target twice, and each setting three times.
    cells = [dict(setting=1 + n % 4, target=15 * (n % 6), vectors="glove-paper") for n in range(12)]
    train_run(prepare(changes={"epochs": 0}))
    # In turns, so that a change in the machine's speed meets both sides.
    turns = [(plain_pytorch(prepare(**cell)), train_run(prepare(**cell))) for cell in cells]
    bound, ours = map(means, zip(*turns, strict=True))
    yield row("plain PyTorch, a run, the mean of 12 cells", bound)
    yield row("s-agg, the same cells", ours, "plain PyTorch", bound["seconds"])
    grid = zsdg.sweep(out=folder, methods="s-agg", seeds=1, vectors="glove-paper")
    each = {"seconds": grid["seconds"] / grid["ran"]}
    yield row("s-agg, a run in a sweep of all 24 cells", each, "plain PyTorch", bound["seconds"])
    for method in ("s-mtae", "s-fc", "sle-m3", "cumix", "socher", "s-agg-plus"):
        seconds = train_run(prepare(method=method, **cells[0]))["seconds"]
        yield row(f"{method}, one cell", {"seconds": seconds}, "plain PyTorch", bound["seconds"])


def _photos(folder: Path, count: int, size: tuple[int, int]) -> list[str]:
    "JPEG files with coarse shapes and fine grain, of about a real photo's bytes a pixel."
    random, paths = (
        np.random.default_rng(size),
        [str(folder / f"{size[0]}-{n}.jpg") for n in range(count)],
    )
    grain = Image.effect_noise(size, 60).convert("RGB")
    for path in paths:
        shapes = Image.fromarray(random.integers(256, size=(30, 40, 3), dtype=np.uint8)).resize(
            size
        )
        Image.blend(shapes, grain, 0.08).save(path, quality=88)
    return paths


def labelling(folder: Path) -> Iterator[Row]:
    small, names = _photos(folder, 8 + 128 + 64, (512, 384)), ["dog", "house"]
    photos, stock = small[8:136], stock_transformers(small[8:136])
    yield row("transformers, 128 photos", {"seconds": stock})
    model = zsdg.load_model("zero-shot", device="cpu")
    model.predict(small[:8], names)
    ours = timed(lambda: model.predict(photos, names))
    yield row("predict, the same photos", ours, "transformers", stock)
    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    found = timed(lambda: model.predict(small[136:], names))
    torch.set_num_threads(cores)
    yield row("predict, 64 photos on one core", found, f"64 on {cores} cores", ours["seconds"] / 2)
    hashing = quickest(lambda: timed(lambda: list(map(file_digest, 40 * photos))))
    found = quickest(lambda: timed(lambda: model.predict(40 * photos, names)))
    yield row("predict, 5,120 cached photos", found, "hashing them", hashing["seconds"])

    zsdg.export(model, classes=names, out=folder / "model.onnx")
    found = {"seconds": exported(folder / "model.onnx", photos)[0]}
    yield row("the exported model, 128 photos", found, "transformers", stock)

    large = _photos(folder, 16, (4000, 3000))
    found = timed(lambda: model.predict(large, names))
    yield row("predict, 16 photos of 12 megapixels", found, "16 small ones", ours["seconds"] / 8)
    hashing = quickest(lambda: timed(lambda: list(map(file_digest, 16 * large))))
    found = quickest(lambda: timed(lambda: model.predict(16 * large, names)))
    yield row(
        "predict, 256 cached photos of 12 megapixels", found, "hashing them", hashing["seconds"]
    )
    backbone, image = open_backbone(DEFAULT_BACKBONE), Image.open(small[0]).copy()
    with torch.no_grad():
        tower = backbone.tower()
        bare = median(timed(lambda: tower(backbone.blank[None]))["seconds"] for _ in range(7))
    one = median(timed(lambda: model.predict(image, names))["seconds"] for _ in range(7))
    yield row("model.predict, one image", {"seconds": one}, "the bare float32 tower", bare)


def _images(folder: Path, count: int) -> Path:
    "`count` small PNG files in four domains, no two alike."
    sample = read_sample()
    for number in range(count):
        source = number % len(sample.label)
        place = folder / f"domain{number % 4}" / sample.class_names[sample.label[source]]
        place.mkdir(parents=True, exist_ok=True)
        image = picture(sample.images, source)
        image.putpixel((0, 0), (number % 256, number // 256 % 256, number // 65536))
        image.save(place / f"{number}.png", compress_level=1)
    return folder


def _domainnet(folder: Path, count: int) -> Path:
    "About `count` images of noise, with DomainNet's folders and lists."
    random, classes = np.random.default_rng(0), sorted(BENCHMARKS["domainnet"].classes)
    domains = "clipart", "infograph", "painting", "quickdraw", "real", "sketch"
    each = count // (len(domains) * len(classes))
    for domain in domains:
        lists: dict[str, list[str]] = {"train": [], "test": []}
        for label, name in enumerate(classes):
            (folder / domain / name).mkdir(parents=True)
            for number in range(each):
                path = f"{domain}/{name}/{number}.jpg"
                Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
                    folder / path
                )
                lists["train" if number % 3 else "test"].append(f"{path} {label}\n")
        for use, lines in lists.items():
            (folder / f"{domain}_{use}.txt").write_text("".join(lines))
    return folder


def _records(folder: Path, count: int) -> Path:
    config, random = prepare(subsample="2,1,1").described, np.random.default_rng(0)
    folder.mkdir()
    for number in range(count):
        cell = {
            "setting": 1 + number % 4,
            "target": str(number // 4 % 6 * 15),
            "seed": number // 48,
        }
        own = config | cell | {"method": ("agg", "s-agg")[number // 24 % 2]}
        scores = dict(
            zip(("dg", "zsdg", "harmonic"), random.uniform(40, 90, 3).tolist(), strict=True)
        )
        record_path(folder, own).write_text(json.dumps(make_record(own, scores, None, "none")))
    return folder


def _anchored(count: int) -> Row:
    labels, texts = torch.arange(count) % 1000, torch.randn(1000, 768)
    method = Anchored(MethodSpec((1536,), 1, texts), Recipe())
    features = method.trunk(texts.repeat(1, 2)[labels] + 8 * torch.randn(count, 1536))
    return timed(
        lambda: method.solve(SourceFeatures(features, labels, 0 * labels, labels >= 0, labels < 0))
    )


def start(folder: Path) -> Iterator[Row]:
    photos, few = iter(_photos(folder, 20, (512, 384))), "dog;house"
    yield row("import torch", bare := quickest(lambda: in_new_process("import torch")))
    yield row("zsdg --help", quickest(lambda: command("--help")), "import torch", bare["seconds"])

    def pipeline(names: str) -> Row:
        return in_new_process(PIPELINE, next(photos), names)

    def predict(names: str, *more: str) -> Row:
        return command("predict", "zero-shot", next(photos), "--classes", names, *more)

    yield row("transformers' pipeline, one photo", stock := quickest(lambda: pipeline(few)))
    bound = "the pipeline", stock["seconds"]
    yield row("zsdg predict, the very first time", predict(few), *bound)
    yield row("zsdg predict, a new photo", quickest(lambda: predict(few)), *bound)
    found = predict("tiger;teapot")
    yield row("zsdg predict, a new photo and two new names", found, *bound)
    zsdg.export("zero-shot", classes=few, out=(file := folder / "model.onnx"))
    found = quickest(lambda: in_new_process(ONNX, file, next(photos)))
    yield row("the exported model, one photo", found, *bound)

    names = sorted({name.lower() for name in everyday_things()})
    first, second = (";".join(names[start::3][:300]) for start in (0, 1))
    yield row("the pipeline, 300 names in one template", stock := pipeline(first))
    found = predict(first, "--template", "a photo of a {}.")
    yield row("zsdg predict, the same", found, "the pipeline", stock["seconds"])
    found = predict(second)
    yield row(
        "zsdg predict, 300 names in its four templates", found, "the pipeline", stock["seconds"]
    )


def commands(folder: Path) -> Iterator[Row]:
    found = quickest(lambda: command("train", "--out", folder / "small"))
    seconds = zsdg.load_model(folder / "small").scores["seconds"]
    yield row("zsdg train", found, "its training and scoring", seconds)

    for number, name in enumerate(("dog", "house", "guitar")):
        (folder / "photos" / name).mkdir(parents=True)
        _photos(folder / "photos" / name, 20, (512 + number, 384))
    (dump := folder / "dump").mkdir()
    _photos(dump, 60, (500, 400))
    model, photos = folder / "model", folder / "photos"
    zsdg.train(photos).model.predict(dump)
    bare = quickest(lambda: in_new_process("import torch"))["seconds"]
    for line in (
        ("check", photos),
        ("train", photos, "--out", model),
        ("predict", model, dump, "--sort", folder / "sorted"),
        ("ask", model, dump, "--out", folder / "questions"),
        ("teach", model, "--unlabelled", dump, "--out", folder / "taught"),
        ("evaluate", "zero-shot", photos, "--out", folder / "mistakes"),
        ("tsne", "zero-shot", photos, "--out", folder / "map.png"),
    ):
        yield row(
            f"zsdg {line[0]}, 60 cached photos",
            quickest(partial(command, *line)),
            "import torch",
            bare,
        )
    yield row(
        "zsdg export", command("export", model, "--out", folder / "m.onnx"), "import torch", bare
    )


def scale(folder: Path) -> Iterator[Row]:
    zsdg.train(out=(model := folder / "model"), changes={"epochs": 0}, progress=False)
    images = cache(lambda count: _images(folder / f"images{count}", count))
    jobs: dict[str, tuple[int, Callable[[int], Row]]] = {
        "zsdg check, {} images": (
            10_000,
            lambda n: command("check", images(n), "--backbone", "small"),
        ),
        "zsdg predict, {} images": (
            10_000,
            lambda n: command("predict", model, images(n), "--out", folder / "a.csv"),
        ),
        "zsdg evaluate, {} images": (
            10_000,
            lambda n: command("evaluate", model, images(n), "--target", "domain0"),
        ),
        "zsdg train, sle-m3 for an epoch, a DomainNet of {} images": (
            6_210,
            lambda n: command(
                "train",
                "domainnet",
                "--root",
                _domainnet(folder / f"domainnet{n}", n),
                *"--backbone small --method sle-m3 --set epochs=1 --set min_steps=0".split(),
            ),
        ),
        "zsdg report, {} runs": (
            960,
            lambda n: command("report", _records(folder / f"records{n}", n)),
        ),
        "fitting anchored, 1,000 classes, {} images": (3_000, _anchored),
    }
    for what, (size, work) in jobs.items():
        yield row(what.format(f"{size:,}"), usual := work(size))
        yield row(
            what.format(f"{10 * size:,}"), work(10 * size), "a tenth of that", usual["seconds"]
        )


def main(out: Path, chosen: list[str]) -> None:
    parts = {part.__name__: part for part in (training, labelling, start, commands, scale)}
    found = json.loads(out.read_text()) if chosen and out.exists() else {"parts": {}}
    found["hardware"] = f"{device_name(pick_device())}, torch {torch.__version__}"
    for name in chosen or parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ZSDG_CACHE"] = f"{folder}/cache"
            found["parts"][name] = rows = list(parts[name](Path(folder)))
        print(*rows, sep="\n")
        out.write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
