"""The one image decoder, and the encoders for stored and released images."""

import base64
import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain

import cv2
import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageDraw, UnidentifiedImageError

from ccd.core.errors import Rejection

Pixels = NDArray[np.uint8]

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 200 * 2**20
# Naming the formats keeps Pillow from starting outside programs, as it does for EPS.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
# The only key that a decoded image's `info` can have: its range was guessed from its values.
RESCALED = "rescaled"
# By EXIF's orientation.
_TURNS = {n: Image.Transpose(turn) for n, turn in enumerate((0, 3, 1, 5, 4, 6, 2), start=2)}
_SRGB = ImageCms.createProfile("sRGB")

pillow_heif.register_heif_opener()
# Our own limit is checked before any pixel is decoded.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")

# Two kinds of metadata alter the picture, so each is kept for as long as the file decodes with it.
_KEPT_METADATA = (("exif", "icc"), ("exif",), ("icc",), ())
_JPEG_KINDS = {b"\xff\xe1Exif": "exif", b"\xff\xe2ICC_": "icc"}
_PNG_KINDS = {b"eXIf": "exif", b"iCCP": "icc"}
_TIFF_KINDS = {274: "exif", 34675: "icc"}
# Texts, resolution, XMP, IPTC, Photoshop's blocks and the pointers to EXIF and GPS.
_TIFF_METADATA = {269, 270, 271, 272, 282, 283, 296, 305, 306, 315, 700, *range(33432, 2**16)}


def decode(data: bytes, *, rescales: bool = True, keeps_alpha: bool = False) -> Image.Image:
    """The first frame: upright, 8-bit sRGB, without metadata, and by default over white."""
    if not data:
        raise Rejection("unreadable", "the file is empty")
    for version in chain([data], _with_less_metadata(data)):
        try:
            image = _decoded(version, rescales=rescales)
            return image if keeps_alpha else over(Image.new("RGB", (1, 1), "white"), image)
        except Image.DecompressionBombError as error:
            raise Rejection("too_large", f"it has more than {MAX_PIXELS:,} pixels") from error
        except MemoryError:
            raise
        except UnidentifiedImageError:
            problem = "it is not an image in a known format"
        # Pillow lets through whatever its parsers raise.
        except Exception as error:
            problem = f"it is damaged: {error}"
    raise Rejection("unreadable", problem)


def _decoded(data: bytes, *, rescales: bool) -> Image.Image:
    file = Image.open(io.BytesIO(data), formats=_FORMATS)
    # libjpeg takes its slow path wherever it is handed the file in pieces.
    file.decodermaxblock = len(data)
    if file.width * file.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    # `verify()` passes a truncated JPEG; only decoding it finds out.
    file.load()
    rescaled, turn = _rescaled(file, data) if rescales else None, None
    # `exif_transpose` would write all the tags again, and one of the wrong type stops it.
    with suppress(Exception):
        turn = _TURNS.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    image = rescaled or file
    image = _to_srgb(image if turn is None else image.transpose(turn))
    image.info = {RESCALED: True} if rescaled else {}
    return image


def _rescaled(image: Image.Image, data: bytes) -> Image.Image | None:
    """A picture that uses a small part of a 16-bit range, as sensors write them, made visible."""
    if image.mode.startswith("I") and "transparency" not in image.info:
        values = np.asarray(image)
    elif image.mode == "RGB" and image.format in ("PNG", "TIFF") and _is_dark(image):
        # Pillow keeps only the upper 8 bits of a colour.
        deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if deep is None or deep.dtype != np.uint16 or deep.shape[1::-1] != image.size:
            return None
        values = deep[..., 2::-1]
    else:
        return None
    peak = int(values.max())
    low, high = 0.0, next((2.0**bits - 1 for bits in (8, 10, 12, 14) if peak < 2**bits), 65535.0)
    darkest, lightest = np.percentile(values[::4, ::4], (0.1, 99.9))
    # A thermal camera's whole scene can lie within a hundredth of its range.
    if high > 255 and 32 <= lightest - darkest < high / 12:
        low, high = darkest, lightest
    elif high == 65535 or (high == 255 and image.mode == "I"):
        return None
    scaled = (values.astype(np.float32) - low) * (255 / (high - low))
    rescaled = Image.fromarray(np.clip(scaled + 0.5, 0, 255).astype(np.uint8))
    rescaled.info = image.info
    return rescaled


def _is_dark(image: Image.Image) -> bool:
    return not any(count for at, count in enumerate(image.histogram()) if at % 256 >= 64)


def _to_srgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode in ("LA", "1") else "RGB")
    # Browsers, too, show an image with a broken or mismatched profile as sRGB.
    with suppress(ImageCms.PyCMSError, OSError, ValueError):
        if transform := profile and _transform(profile, image.mode):
            image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None and alpha.getextrema() != (255, 255):
        image.putalpha(alpha)
    return image


def over(ground: Image.Image, image: Image.Image) -> Image.Image:
    """The ground shows wherever the image is transparent."""
    if image.mode != "RGBA":
        return image
    return Image.composite(image.convert("RGB"), resized(ground, image.size), image.getchannel("A"))


def _to_eight_bits(image: Image.Image) -> Image.Image:
    # `convert` would clip deep values at 255 and turn the picture white.
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    peak = float(values.max())
    if image.mode == "F" and peak <= 1:
        full = 1.0
    else:
        full = 65535.0 if image.mode.startswith("I;16") or peak > 255 else 255.0
    grey = Image.fromarray(np.clip(values * 255 / max(full, peak) + 0.5, 0, 255).astype(np.uint8))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(np.where(values == clear, 0, 255).astype(np.uint8)))
    return grey


# A corpus has few profiles, and making a transform takes as long as applying it.
@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    if mode == "RGB" and ImageCms.getProfileDescription(source).startswith("sRGB"):
        return None
    # Without its cache of the last pixel, threads can share a transform.
    return ImageCms.buildTransform(source, _SRGB, mode, "RGB", flags=ImageCms.Flags.NOCACHE)


def with_long_side(image: Image.Image, long_side: int) -> Image.Image:
    scale = long_side / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return resized(image, size)


def within_pixels(image: Image.Image, max_pixels: int) -> Image.Image:
    scale = (max_pixels / (image.width * image.height)) ** 0.5
    return with_long_side(image, int(max(image.size) * scale)) if scale < 1 else image


def resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS)


def encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling=0)
    return buffer.getvalue()


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def sample_image() -> Image.Image:
    image = Image.linear_gradient("L").convert("RGB")
    ImageDraw.Draw(image).ellipse((64, 64, 192, 192), fill="red")
    return image


def _with_less_metadata(data: bytes) -> Iterator[bytes]:
    """The file with less and less of it, for a decoder that would stop at a fault in it."""
    last = None
    for kept in _KEPT_METADATA:
        with suppress(struct.error, IndexError):
            if (shorter := _keeping(data, kept)) != last:
                yield (last := shorter)


def _keeping(data: bytes, kept: tuple[str, ...]) -> bytes:
    if data.startswith(b"\xff\xd8"):
        return b"".join(_jpeg_parts(data, kept))
    if data.startswith(b"\x89PNG"):
        return b"".join(_png_parts(data, kept))
    if data.startswith((b"II*\0", b"MM\0*")):
        return _tiff_keeping(data, kept)
    if data[4:8] == b"ftyp" and "exif" not in kept:
        # AVIF and HEIC list their items at the start, and a reader passes over an unknown kind.
        return data.replace(b"\0\0Exif", b"\0\0skip", 1).replace(b"\0\0mime", b"\0\0skip", 1)
    return data


def _jpeg_parts(data: bytes, kept: tuple[str, ...]) -> Iterator[bytes]:
    yield data[: (at := 2)]
    while data[at] == 0xFF and (marker := data[at + 1]) not in (0xDA, 0xFF):
        part = data[at : at + 2 + struct.unpack_from(">H", data, at + 2)[0]]
        # JFIF's and Adobe's segments say how the colours are coded.
        is_coding = marker in (0xE0, 0xEE) and len(part) >= 16
        if marker < 0xE0 or is_coding or _JPEG_KINDS.get(part[:2] + part[4:8]) in kept:
            yield part
        at += len(part)
    yield data[at:]


def _png_parts(data: bytes, kept: tuple[str, ...]) -> Iterator[bytes]:
    yield data[: (at := 8)]
    while at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        if name[:1].isupper() or _PNG_KINDS.get(name) in kept or (name == b"tRNS" and kept):
            yield data[at : at + size + 12]
        at += size + 12


def _tiff_keeping(data: bytes, kept: tuple[str, ...]) -> bytes:
    """The first picture's list of tags is shortened where it lies."""
    order = "<" if data.startswith(b"II") else ">"
    (start,) = struct.unpack_from(f"{order}I", data, 4)
    (count,) = struct.unpack_from(f"{order}H", data, start)
    end, tags = start + 2 + 12 * count, []
    for at in range(start + 2, end, 12):
        (tag,) = struct.unpack_from(f"{order}H", data, at)
        if _TIFF_KINDS[tag] in kept if tag in _TIFF_KINDS else tag not in _TIFF_METADATA:
            tags.append(data[at : at + 12])
    listed = struct.pack(f"{order}H", len(tags)) + b"".join(tags)
    return data[:start] + listed.ljust(end + 4 - start, b"\0") + data[end + 4 :]
