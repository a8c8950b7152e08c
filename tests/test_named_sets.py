"""The published files, and downloads from a server on this machine."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

import zsdg
from zsdg.data import archives
from zsdg.data.benchmarks import BENCHMARKS, load_data
from zsdg.semantic.classes import class_vectors


@pytest.fixture
def server():
    files, release = {}, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in files:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", len(files[self.path]))
            self.end_headers()
            self.wfile.write(files[self.path][: 3 if self.path in ("/stalls", "/cut") else None])
            if self.path == "/stalls":
                release.wait(20)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}", files
        release.set()
        httpd.shutdown()


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx_files(labels):
    images = np.random.default_rng(0).integers(256, size=(len(labels), 28, 28), dtype=np.uint8)
    return {
        f"{part}-{kind}-ubyte.gz": gzip.compress(
            struct.pack(f">{a.ndim + 1}I", 2048 + a.ndim, *a.shape) + a.tobytes()
        )
        for part in ("train", "t10k")
        for kind, a in (("images-idx3", images), ("labels-idx1", np.array(labels, np.uint8)))
    }


def test_a_named_set_is_downloaded_once(server, monkeypatch, tmp_path):
    url, files = server
    files |= {f"/{name}": content for name, content in idx_files(range(10)).items()}
    monkeypatch.setenv("ZSDG_CACHE", str(tmp_path))
    monkeypatch.setitem(
        archives.DOWNLOADS, "fashion-mnist", {url + name: md5(c) for name, c in files.items()}
    )
    first, _ = load_data("fashion-mnist")
    files.clear()
    assert load_data("fashion-mnist")[0].identity == first.identity and len(first.label) == 6 * 20


@pytest.mark.parametrize("name", ["dead", "stalls", "cut", "altered"])
def test_a_bad_download_leaves_nothing_and_says_where_a_copy_goes(server, tmp_path, name):
    url, files = server
    files |= {"/stalls": b"the content", "/cut": b"the content", "/altered": b"another one"}
    with pytest.raises(zsdg.InputError, match=f"put a copy in {tmp_path}"):
        archives.download({f"{url}/{name}": md5(b"the content")}, tmp_path, timeout=0.3)
    assert not list(tmp_path.iterdir())


def test_a_gensim_download_runs_none_of_its_code(server, monkeypatch, tmp_path):
    from gensim import downloader

    url, files = server
    name, content = "glove-tiny-2", gzip.compress(b"2 2\ndog 1 0\ncat 0 1\n")
    files["/list.json"] = json.dumps(
        {
            "corpora": {},
            "models": {name: {"checksum": md5(content), "parts": 1, "file_name": f"{name}.gz"}},
        }
    ).encode()
    files |= {f"/{name}/{name}.gz": content, f"/{name}/__init__.py": b"raise SystemExit"}
    for key, value in dict(BASE_DIR=str(tmp_path), DOWNLOAD_BASE_URL=url).items():
        monkeypatch.setattr(downloader, key, value)
    monkeypatch.setattr(downloader._load_info, "__defaults__", (f"{url}/list.json", "utf-8"))
    assert class_vectors(["cat"], name).vectors.tolist() == [[0, 1]]
    with pytest.raises(zsdg.InputError, match="could not download glove-absent-2"):
        class_vectors(["cat"], "glove-absent-2")


def test_mnist_is_not_taken_for_fashion(tmp_path):
    for name, content in idx_files(archives.MNIST_STARTS).items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(zsdg.InputError, match="MNIST's digits"):
        load_data("fashion-mnist", tmp_path)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_the_same_in_every_form(tmp_path, name):
    random, classes = np.random.default_rng(0), BENCHMARKS[name].classes
    batches, meta, prefix = archives.BATCHES[name]
    content = {meta: {f"{prefix}label_names": list(classes)}}
    for batch in batches:
        labels = random.permutation(len(classes)).tolist()
        data, files = (
            random.integers(256, size=(len(labels), 3072), dtype=np.uint8),
            [f"x_{random.integers(10**9)}.png" for _ in labels],
        )
        content[batch] = {"data": data, f"{prefix}labels": labels, "filenames": files}
        for pixels, label, file in zip(data, labels, files, strict=True):
            (
                place := tmp_path
                / "folders"
                / ("test" if "test" in batch else "train")
                / classes[label]
            ).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.reshape(3, 32, 32).transpose(1, 2, 0)).save(place / file)
    (tmp_path / "packed").mkdir()
    with tarfile.open(tmp_path / f"packed/cifar-{name[5:]}-python.tar.gz", "w:gz") as archive:
        for file, value in content.items():
            member = tarfile.TarInfo(f"batches/{file}")
            member.size = len(raw := pickle.dumps(value, protocol=2))
            archive.addfile(member, io.BytesIO(raw))
            (tmp_path / "unpacked/batches").mkdir(parents=True, exist_ok=True)
            (tmp_path / "unpacked" / member.name).write_bytes(raw)
    assert (
        len(
            {
                load_data(name, tmp_path / form)[0].identity
                for form in ("folders", "packed", "unpacked")
            }
        )
        == 1
    )


def test_a_set_without_a_download_says_what_to_put_where():
    with pytest.raises(zsdg.InputError, match=r"data/pacs: get PACS.*DOMAIN/CLASS/IMAGE"):
        load_data("pacs")
