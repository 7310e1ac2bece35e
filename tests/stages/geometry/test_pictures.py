import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from schemas.errors import MeshgenError
from stages.geometry.pictures import read_mask, read_picture, subject_box

pytestmark = pytest.mark.filterwarnings("error")

COLOURS = np.array([[[200, 30, 30], [30, 200, 30], [30, 30, 200]], [[0, 0, 0], [128, 128, 128], [255] * 3]], np.uint8)
TILES = COLOURS.repeat(16, 0).repeat(16, 1)
LEFT_HALF = np.tile(np.arange(48) < 24, (32, 1))


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colour_type, row, key=None):
    """Pillow cannot write these layouts."""
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0))
    transparency = chunk(b"tRNS", key) if key else b""
    return (
        b"\x89PNG\r\n\x1a\n" + header + transparency + chunk(b"IDAT", zlib.compress(b"\0" + row)) + chunk(b"IEND", b"")
    )


def words(*values):
    return struct.pack(f">{len(values)}H", *values)


def encoded(file_format, **settings):
    file = io.BytesIO()
    Image.fromarray(TILES).save(file, file_format, **settings)
    return file.getvalue()


LZW_TIFF = encoded("TIFF", compression="tiff_lzw")


@pytest.mark.parametrize(
    ("file_format", "mode"),
    [(name, "RGB") for name in ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "AVIF")]
    + [("PNG", "P"), ("GIF", "P"), ("JPEG", "CMYK"), ("TIFF", "CMYK")],
)
def test_contents_decide_the_format(tmp_path, file_format, mode):
    path = tmp_path / "-my 猫 [1].txt"
    Image.fromarray(TILES).convert(mode, palette=Image.Palette.ADAPTIVE).save(path, file_format)
    rgba = read_picture(path)
    assert rgba.dtype == np.uint8
    assert (rgba[..., 3] == 255).all()
    np.testing.assert_allclose(rgba[8::16, 8::16, :3], COLOURS, atol=6)


@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation(tmp_path, file_format, orientation):
    image = Image.fromarray(TILES)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / "a", file_format, exif=image.getexif())
    upright = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_allclose(read_picture(tmp_path / "a")[8::16, 8::16, :3], upright[8::16, 8::16], atol=6)


@pytest.mark.parametrize(
    ("depth", "colour_type", "row", "key"),
    [
        (16, 0, words(0x5555, 0xAAAA), words(0xAAAA)),
        (16, 2, words(*[0x5555] * 3, *[0xAAAA] * 3), words(*[0xAAAA] * 3)),
        (16, 4, words(0x5555, 0xFFFF, 0xAAAA, 0), None),
        (16, 6, words(*[0x5555] * 3, 0xFFFF, *[0xAAAA] * 3, 0), None),
        (8, 0, b"\x55\xaa", words(0xAA)),
        (8, 2, b"\x55\x55\x55\xaa\xaa\xaa", words(*[0xAA] * 3)),
        (4, 0, b"\x5a", words(0xA)),
        (2, 0, bytes([0b01_10_0000]), words(0b10)),
    ],
)
def test_png_depths_and_colour_keys(tmp_path, depth, colour_type, row, key):
    (tmp_path / "a").write_bytes(png(2, 1, depth, colour_type, row, key))
    assert read_picture(tmp_path / "a").tolist() == [[[85, 85, 85, 255], [170, 170, 170, 0]]]


def test_embedded_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    for profile, expected in [(swapped, TILES[..., ::-1]), (srgb, TILES), (b"not a profile", TILES)]:
        Image.fromarray(np.dstack([TILES, LEFT_HALF * np.uint8(200)])).save(tmp_path / "a.png", icc_profile=profile)
        rgba = read_picture(tmp_path / "a.png")
        np.testing.assert_allclose(rgba[..., :3], expected, atol=1)
        np.testing.assert_array_equal(rgba[..., 3], LEFT_HALF * 200)


def test_damaged_exif_is_ignored(tmp_path):
    (tmp_path / "a").write_bytes(encoded("PNG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"))
    np.testing.assert_array_equal(read_picture(tmp_path / "a")[..., :3], TILES)


@pytest.mark.parametrize("file_format", ["GIF", "PNG", "WEBP"])
def test_animation_gives_its_first_frame(tmp_path, file_format):
    later = [Image.new("RGB", (48, 32), "yellow")]
    (tmp_path / "a").write_bytes(encoded(file_format, save_all=True, append_images=later, lossless=True))
    np.testing.assert_array_equal(read_picture(tmp_path / "a")[..., :3], TILES)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"<html></html>", "not a PNG"),
        (encoded("EPS"), "not a PNG"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heic", "HEIC"),
        (encoded("PNG")[:20], "damaged"),
        (encoded("PNG")[:-60], "damaged"),
        (encoded("JPEG")[:-30], "damaged"),
        (encoded("WEBP")[:-30], "damaged"),
        (LZW_TIFF[:8] + b"\xff" * 40 + LZW_TIFF[48:], "damaged"),
        (png(16_000, 16_000, 8, 0, b""), "250 megapixels"),
        (png(100_000, 100_000, 8, 0, b""), "250 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_fail_in_one_line(tmp_path, capfd, contents, cause):
    (tmp_path / "bad.png").write_bytes(contents)
    with pytest.raises(MeshgenError, match=rf"\A.*bad\.png: .*{cause}.*\Z"):
        read_picture(tmp_path / "bad.png")
    assert capfd.readouterr().err == ""


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(MeshgenError, match="no such file"):
        read_picture(tmp_path / "a.png")
    with pytest.raises(MeshgenError, match="is a folder"):
        read_picture(tmp_path)


@pytest.mark.parametrize(
    "pixels",
    [
        LEFT_HALF,
        LEFT_HALF.astype(np.uint8),
        LEFT_HALF.astype(np.uint16),
        LEFT_HALF * np.uint8(255),
        LEFT_HALF * np.uint16(65535),
        LEFT_HALF[..., None] * np.uint8([255, 0, 0]),
        LEFT_HALF[..., None] * np.uint8([0, 0, 0, 255]),
        np.where(LEFT_HALF[..., None], np.uint8(255), np.uint8([0, 0, 0, 255])),
        LEFT_HALF.repeat(2, 0).repeat(2, 1),
    ],
)
def test_mask_spellings(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "mask.png", 32, 48), LEFT_HALF * 255)


def test_white_mask_keeps_everything(tmp_path):
    Image.new("L", (48, 32), 255).save(tmp_path / "mask.png")
    assert (read_mask(tmp_path / "mask.png", 32, 48) == 255).all()


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (Image.new("L", (48, 32)), "is empty"),
        (Image.new("RGBA", (48, 32), (255, 255, 255, 0)), "is empty"),
        (Image.new("L", (32, 48), 255), "32 x 48.*48 x 32"),
    ],
)
def test_unusable_masks(tmp_path, mask, cause):
    mask.save(tmp_path / "mask.png")
    with pytest.raises(MeshgenError, match=rf"mask\.png .*{cause}"):
        read_mask(tmp_path / "mask.png", 32, 48)


def test_subject_box():
    alpha = np.full((5, 8), 127, np.uint8)
    assert subject_box(alpha) == (0, 0, 0, 0)
    alpha[1, 2] = alpha[3, 6] = 128
    assert subject_box(alpha) == (2, 1, 7, 4)
