"""What a careful person would write without zsdg, for the benchmark to compare with."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.nn import functional

from zsdg.devices import has_bfloat16, mixed_precision
from zsdg.networks.backbones import DEFAULT_BACKBONE
from zsdg.semantic.space import centre
from zsdg.training.plans import Run

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Programs for a new process, from a photo to its label.
PIPELINE = f"""
from transformers import pipeline
classify = pipeline("zero-shot-image-classification", "{DEFAULT_BACKBONE}", device="cpu")
classify(sys.argv[1], candidate_labels=sys.argv[2].split(";"), hypothesis_template="a photo of a {{}}.")
"""
ONNX = """
import numpy, onnxruntime, PIL.Image
image = numpy.array(PIL.Image.open(sys.argv[2]).convert("RGB"))[None]
onnxruntime.InferenceSession(sys.argv[1]).run(None, {"image": image})
"""


def _network(size: int) -> nn.Module:
    "Three stages of two convolutions, 16 to 64 channels wide."
    layers: list[nn.Module] = []
    for number, (before, after) in enumerate(pairwise((1, 16, 16, 32, 32, 64, 64))):
        layers += [
            nn.Conv2d(before, after, 3, padding=1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
        ]
        layers += [nn.MaxPool2d(2)] * (number in (1, 3))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, size))


def plain_pytorch(run: Run, epochs: int = 4, batch: int = 256) -> dict[str, float]:
    "S-AGG on the rows of `run`, with the data on the device, bfloat16 and a fused optimiser."
    start, split, seen = time.perf_counter(), run.split, len(run.split.seen)
    raw = run.vectors.to(run.device)
    words, labels = centre(raw, raw[:seen]), torch.from_numpy(run.labels).to(run.device)
    images, wanted = torch.cat(list(run.inputs.read(split.train))), labels[split.train]
    network = _network(words.shape[1]).to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    head, steps = nn.Linear(words.shape[1], seen).to(run.device), epochs * (len(images) // batch)
    optimizer = torch.optim.AdamW([*network.parameters(), *head.parameters()], fused=True)
    order = torch.cat(
        [torch.randperm(len(images))[: len(images) // batch * batch] for _ in range(epochs)]
    )

    def embed(inputs: Tensor) -> Tensor:
        with mixed_precision(run.device):
            embeddings: Tensor = network(inputs.contiguous(memory_format=torch.channels_last))
        return embeddings.float()

    for step, rows in enumerate(order.to(run.device).split(batch), 1):
        optimizer.param_groups[0]["lr"] = np.interp(step / steps, (0, 0.2, 1), (0, 4e-3, 0))
        embeddings, y = embed(images[rows]), wanted[rows]
        loss = (
            functional.cross_entropy(head(embeddings), y)
            + (embeddings - words[y]).square().sum(1).mean()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    network.eval()
    with torch.no_grad():
        fits, truth = (
            torch.cat(list(map(embed, run.inputs.read(split.test)))) @ words.T,
            labels[split.test],
        )
    dg = (fits[:, :seen].argmax(1) == truth)[truth < seen].float().mean().item()
    zsdg = (fits[:, seen:].argmax(1) + seen == truth)[truth >= seen].float().mean().item()
    return {"seconds": time.perf_counter() - start, "dg": 100 * dg, "zsdg": 100 * zsdg}


@torch.inference_mode()
def stock_transformers(files: Sequence[str]) -> float:
    "The seconds that transformers' SigLIP takes on `files`, warm, in the faster of its precisions."
    from transformers import AutoImageProcessor, AutoModel

    dtype = torch.bfloat16 if has_bfloat16(torch.device("cpu")) else torch.float32
    tower = AutoModel.from_pretrained(DEFAULT_BACKBONE, dtype=dtype).vision_model.eval()
    processor = AutoImageProcessor.from_pretrained(DEFAULT_BACKBONE)

    def load(path: str) -> Tensor:
        pixels: Tensor = processor(
            Image.open(path).convert("RGB"), return_tensors="pt"
        ).pixel_values
        return pixels.to(dtype)

    tower(load(files[0]))
    start = time.perf_counter()
    with ThreadPoolExecutor() as pool:
        for first in range(0, len(files), 32):
            tower(torch.cat(list(pool.map(load, files[first : first + 32]))))
    return time.perf_counter() - start


def exported(model: Path, files: Sequence[str]) -> tuple[float, list[int]]:
    "The seconds that an exported `model` takes on `files`, one at a time, and its best classes."
    import onnxruntime

    session, start, best = onnxruntime.InferenceSession(model), time.perf_counter(), []
    for file in files:
        image = np.array(ImageOps.exif_transpose(Image.open(file)).convert("RGB"))
        best.append(int(session.run(["scores"], {"image": image[None]})[0].argmax()))
    return time.perf_counter() - start, best
