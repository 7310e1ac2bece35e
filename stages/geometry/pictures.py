"""Reading picture and mask files as people save them. The contents decide the format, never the name."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from schemas.errors import MeshgenError
from schemas.options import MAX_PICTURE_PIXELS

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")  # a fixed list, since EPS would run Ghostscript
HEIC_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
STRIP_PIXELS = 1 << 20  # converting in strips avoids several copies of a large picture

Box = tuple[int, int, int, int]

Image.MAX_IMAGE_PIXELS = MAX_PICTURE_PIXELS  # Pillow's own limit is lower


def read_picture(path: Path) -> np.ndarray:
    """The first frame, upright: [H, W, 4] uint8, sRGB with straight alpha."""
    with _decoded(path, "picture") as image:
        return _to_rgba(image, _to_srgb(image))


def check_picture_file(path: Path) -> None:
    """From its header alone, so that a wrong file is refused before any model is downloaded."""
    with _opened(path, "picture"):
        pass


def read_mask(path: Path, height: int, width: int) -> np.ndarray:
    """[height, width] uint8, 255 for the subject: the file's alpha if it outlines something, else its brightness."""
    with _decoded(path, "mask") as image:
        rgba = _to_rgba(image, None)
    rows, columns = rgba.shape[:2]
    if abs(columns * height - rows * width) > max(height, width, rows, columns, 0.01 * rows * width):
        raise MeshgenError(
            f"the mask {path} is {columns} x {rows}, which is not the shape of the picture, {width} x {height}"
        )
    alpha = cv2.extractChannel(rgba, 3)
    outlines = np.count_nonzero(alpha <= alpha.max() // 2) > 0.01 * alpha.size
    mask = alpha if outlines else np.maximum(np.maximum(rgba[..., 0], rgba[..., 1]), rgba[..., 2])
    low, high = int(mask.min()), int(mask.max())
    if high - low < high / 2:  # one tone, give or take noise
        mask = np.full_like(mask, 255 if low > 127 or high == 1 else 0)
    elif high > 0:
        mask = cv2.normalize(mask, None, 0, 255, cv2.NORM_MINMAX)
    mask = resize(mask, height, width)
    if mask.max() <= 127:
        raise MeshgenError(f"the mask {path} is empty; paint the subject white")
    return mask


def subject_box(alpha: np.ndarray) -> Box:
    """[H, W] uint8 -> left, top, right and bottom of alpha > 127, ends exclusive. All zero if there is none."""
    left, top, width, height = cv2.boundingRect((alpha > 127).view(np.uint8))
    return left, top, left + width, top + height


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Averages when it reduces, and interpolates when it enlarges."""
    method = cv2.INTER_AREA if height * width < pixels.shape[0] * pixels.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(pixels, (width, height), interpolation=method)


def reduce(pixels: np.ndarray, side: float) -> np.ndarray:
    """A copy whose longer side is at most `side`."""
    scale = min(1, side / max(pixels.shape[:2]))
    return resize(pixels, max(1, round(pixels.shape[0] * scale)), max(1, round(pixels.shape[1] * scale)))


@contextmanager
def _decoded(path: Path, role: str) -> Iterator[Image.Image]:
    """The upright first frame."""
    with _opened(path, role) as image:
        _scale_colour_key(image)
        with _native_stderr_muted() if image.format == "TIFF" else nullcontext():
            image.load()
        orientation = 1
        with suppress(Exception):  # damaged EXIF should not cost the picture
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        yield image.transpose(UPRIGHT[orientation]) if orientation in UPRIGHT else image


@contextmanager
def _opened(path: Path, role: str) -> Iterator[Image.Image]:
    """Whatever goes wrong while it is in use becomes one line."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with path.open("rb") as file:
                yield Image.open(file, formats=FORMATS)
    except Exception as error:  # Pillow's decoders raise many unrelated types
        raise MeshgenError(f"cannot read the {role} {path}: {_cause(path, error)}") from error


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    """libtiff prints its errors itself."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"it has more than {MAX_PICTURE_PIXELS // 10**6} megapixels"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    try:
        if path.is_dir():
            return "it is a folder"
        with path.open("rb") as file:
            head = file.read(16)
    except FileNotFoundError:
        return "there is no such file"
    except OSError as refusal:
        return str(refusal.strerror).lower()
    if not head:
        return "the file is empty"
    if head[4:8] == b"ftyp" and head[8:12] in HEIC_BRANDS:
        return "HEIC is not supported; export it as JPEG or PNG"
    began_well = head.startswith((b"\x89PNG", b"\xff\xd8", b"II*", b"MM\0*")) or head[8:12] in (b"WEBP", b"avif")
    if isinstance(error, UnidentifiedImageError) and not began_well:
        return "it is not a PNG, JPEG, WebP, AVIF, TIFF, BMP or GIF file"
    return "the file is damaged or cut short"


def _scale_colour_key(image: Image.Image) -> None:
    """Pillow brings a PNG's pixels to 8 bits but leaves its transparent colour at the file's depth."""
    key = image.info.get("transparency")
    if key is None or image.format != "PNG":
        return
    layout = image.tile[0].args  # type: ignore[attr-defined]
    if layout == "RGB;16B":
        image.info["transparency"] = tuple(value >> 8 for value in key)
    elif layout in ("L;2", "L;4") and key < 16:
        image.info["transparency"] = key * (85 if layout == "L;2" else 17)


def _to_srgb(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """From the embedded profile. None if that is absent, damaged, of another colour model, or as good as sRGB."""
    if not image.info.get("icc_profile"):
        return None
    mode = "CMYK" if image.mode == "CMYK" else "L" if Image.getmodebase(image.mode) == "L" else "RGB"
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(image.info["icc_profile"]),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except ImageCms.PyCMSError:
        return None
    probe = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def _to_rgba(image: Image.Image, to_srgb: ImageCms.ImageCmsTransform | None) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_to_bytes(image)
    rgba = np.empty((image.height, image.width, 4), np.uint8)
    rows = max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        converted = strip.convert("RGBA")
        rgba[top : top + rows] = np.asarray(converted)
        if to_srgb is not None:
            source = strip if strip.mode == to_srgb.input_mode else converted.convert(to_srgb.input_mode)
            rgba[top : top + rows, :, :3] = np.asarray(to_srgb.apply(source))
    return rgba


def _deep_grey_to_bytes(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255. Values that all fit in a byte are taken as they are."""
    values = np.asarray(image)
    peak = float(np.nanmax(values))
    white = 1 if image.mode == "F" and peak < 2 else 255 if peak <= 255 else max(peak, 65535)
    grey = Image.fromarray(cv2.convertScaleAbs(values.astype(np.float32), alpha=255 / white))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey
