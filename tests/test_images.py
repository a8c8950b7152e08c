"""Image files as people save them."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from made import flags
from PIL import Image, ImageCms

import zsdg
from zsdg.data.images import as_shown, open_image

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


def tiff(path, values, bits, photometric=1, bands=1):
    """An uncompressed TIFF of one row, with tags that Pillow wouldn't write."""
    width = len(values) * 8 // bits // bands
    tags = {
        256: width,
        257: 1,
        258: bits,
        259: 1,
        262: photometric,
        273: 8,
        277: bands,
        278: 1,
        279: len(values),
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(values))
    path.write_bytes(header + values + struct.pack("<H", len(tags)) + entries + bytes(4))
    return path


@pytest.mark.parametrize(
    ("values", "bits", "photometric", "expected"),
    [
        (bytes([0x55, 0x5F, 0xFF] * 2), 12, 1, [85, 255] * 2),
        (np.uint16([1365, 4095]).tobytes(), 16, 1, [85, 255]),
        (np.uint16([0, 85 * 257]).tobytes(), 16, 0, [255, 170]),
        (np.uint32([2**32 // 3, 2**32 - 1]).tobytes(), 32, 1, [85, 255]),
    ],
    ids=["12 bits", "12 in 16", "white is zero", "32 bits"],
)
def test_deep_grey(tmp_path, values, bits, photometric, expected):
    image = open_image(tiff(tmp_path / "a.tif", values, bits, photometric))
    assert np.asarray(image)[0, :, 0].tolist() == expected


def test_sixteen_bits_with_a_transparent_value(tmp_path):
    Image.fromarray(np.uint16([[0, 100 * 257]])).save(tmp_path / "a.png", transparency=0)
    assert np.asarray(open_image(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 100]


def test_a_tiff_of_many_bands_is_called_that(tmp_path):
    with pytest.raises(zsdg.InputError, match="TIFF whose bands"):
        open_image(tiff(tmp_path / "a.tif", bytes(26), 8, bands=13))


def test_a_mistyped_exif_tag_does_not_stop_the_rotation(tmp_path):
    entries = b"\x01\x12\0\3\0\0\0\1\0\6\0\0" + b"\x01\x1a\0\2\0\0\0\3" + b"72\0\0"
    Image.new("RGB", (8, 4)).save(
        tmp_path / "a.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\0\2" + entries + bytes(4)
    )
    assert open_image(tmp_path / "a.jpg").size == (4, 8)


def test_a_colour_profile_is_applied(tmp_path):
    # sRGB with its red and green primaries exchanged, and still its name.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"gXYZ", b"rXYZ").replace(b"?XYZ", b"gXYZ")
    Image.new("RGB", (1, 1), (200, 0, 0)).save(
        tmp_path / "a.png",
        icc_profile=profile,
    )
    assert open_image(tmp_path / "a.png").getpixel((0, 0)) == pytest.approx((0, 200, 0), abs=3)


def test_a_phones_heic_is_read_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (128, 64), (200, 30, 30)).save(tmp_path / "a.heic", exif=exif.tobytes())
    image = open_image(tmp_path / "a.heic")
    assert image.size == (64, 128) and image.getpixel((9, 9)) == pytest.approx((200, 30, 30), abs=6)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("form", ["png", "tiff", "planes", "alpha"])
def test_deep_colour(tmp_path, bits, form):
    colours = np.dstack([GRADIENT, 255 - GRADIENT, GRADIENT // 2])
    values = np.round(colours / 255 * (2**bits - 1)).astype(np.uint16)
    content = {
        "png": lambda: imagecodecs.png_encode(values),
        "alpha": lambda: imagecodecs.png_encode(
            np.dstack([values, np.full((4, 6), 65535, np.uint16)])
        ),
        "tiff": lambda: imagecodecs.tiff_encode(values, photometric=2, compression=8),
        "planes": lambda: imagecodecs.tiff_encode(
            np.moveaxis(values, 2, 0).copy(), photometric=2, planarconfig=2
        ),
    }[form]()
    assert np.array_equal(open_image(content), colours)
    assert np.array_equal(as_shown(Image.open(io.BytesIO(content))), colours)


def test_a_tiffs_pages_are_refused_and_its_preview_is_not(tmp_path):
    page = Image.fromarray(GRADIENT)
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page, page])
    with pytest.raises(zsdg.InputError, match="3 pages"):
        open_image(tmp_path / "a.tif")
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page.reduce(2)])
    assert np.array_equal(np.asarray(open_image(tmp_path / "a.tif"))[..., 0], GRADIENT)


def test_a_heics_thumbnail_is_not_decoded_in_its_place(tmp_path):
    Image.new("RGB", (512, 384)).save(tmp_path / "a.heic", thumbnails=[128])
    assert open_image(tmp_path / "a.heic", side=32).size == (512, 384)


def test_a_jpeg_of_200_megapixels_is_decoded_smaller(tmp_path):
    Image.new("L", (16320, 12240), 99).save(tmp_path / "a.jpg")
    limit, image = Image.MAX_IMAGE_PIXELS, open_image(tmp_path / "a.jpg")
    assert (image.size, image.getpixel((9, 9))) == ((4080, 3060), (99, 99, 99))
    assert Image.MAX_IMAGE_PIXELS == limit
