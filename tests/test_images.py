"""Image files as people save them."""

import struct
import zlib

import numpy as np
import pytest
from made import flags
from PIL import Image

import zsdg
from zsdg.data.images import open_image

GRADIENT = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>404</html>", "cut", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n"],
)
def test_a_broken_file_is_named_and_skipped_only_on_request(tree, small, cli, content):
    path = tree / "bright/red/bad.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[:900] if content == "cut" else content)
    status, _, message = cli("train", tree, *flags(small))
    assert status == 2 and "bad.jpg" in message and "--skip-broken" in message
    status, result, _ = cli("train", tree, *flags(small), "--skip-broken", "--json")
    assert status == 0 and result["skipped"] == 1


@pytest.mark.parametrize("mode", ["L", "1", "P", "CMYK", "RGBA", "LA"])
def test_every_mode_becomes_rgb(tmp_path, mode):
    pattern = np.where(GRADIENT > 100, 255, 0).astype(np.uint8)
    Image.fromarray(pattern).convert(mode).save(tmp_path / "a.tif")
    assert np.array_equal(open_image(tmp_path / "a.tif"), np.dstack([pattern] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_white(tmp_path, mode):
    Image.new(mode, (2, 2)).save(tmp_path / "a.png", **({"transparency": 0} if mode == "P" else {}))
    assert np.all(np.asarray(open_image(tmp_path / "a.png")) == 255)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_16_bits_are_scaled(tmp_path, name):
    Image.fromarray(GRADIENT.astype(np.uint16) * 257).save(tmp_path / name)
    assert np.array_equal(np.asarray(open_image(tmp_path / name))[..., 0], GRADIENT)


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(GRADIENT)).save(tmp_path / name, exif=exif)
    assert np.array_equal(np.asarray(open_image(tmp_path / name))[..., 0], GRADIENT)


def test_content_decides_the_format(tree, model):
    expected = zsdg.predict(model, tree / "dark/red")
    for path, suffix in zip(
        sorted((tree / "dark/red").iterdir()), [".JPG", ".jpeg", ".PNG"], strict=False
    ):
        path.rename(path.with_suffix(suffix))
    assert [r["score"] for r in zsdg.predict(model, tree / "dark/red")] == [
        r["score"] for r in expected
    ]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_bomb_is_refused_from_its_header(tmp_path, side):
    path = tmp_path / "bomb.png"
    Image.new("L", (1, 1)).save(path)
    raw = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    path.write_bytes(raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])
    with pytest.raises(zsdg.InputError, match=r"bomb\.png.*120,000,000 pixels"):
        open_image(path)
