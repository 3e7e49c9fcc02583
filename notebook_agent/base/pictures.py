"""Checks images, turns them upright and shrinks them, through Pillow."""

from __future__ import annotations

import io
import math
from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit

# What a service takes as it is. Its limit of 5 MiB counts the bytes as base64.
_MOST_BYTES, _MOST_SIDE, _MOST_PIXELS = 5 * limits.MIB * 3 // 4, 8_000, 9_000_000
# What we make of any other image. A service would scale a larger one down itself.
_SHRUNK_BYTES, _SHRUNK_PIXELS = 3 * limits.MIB // 2, 4_000_000
_ORIENTATION, _LOCATION = 0x0112, 0x8825  # Tags of EXIF.
_ON_ITS_SIDE = (5, 6, 7, 8)


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise Unfit("needs the pdf extra. Run: pip install pypdfium2 pillow") from None
    return Image


def measure(raw: bytes) -> tuple[int, int]:
    """Return the width and the height, when upright. Raises Unfit for an image that cannot be used."""
    pillow = require_pillow()
    try:
        with pillow.open(io.BytesIO(raw)) as image:
            width, height = image.size
            if width * height <= limits.IMAGE_PIXELS:
                image.draft(None, (1, 1))  # A JPEG then decodes quickly, and still to its end.
                image.load()
                return (height, width) if image.getexif().get(_ORIENTATION) in _ON_ITS_SIDE else (width, height)
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        pass
    except (OSError, ValueError, SyntaxError, EOFError):
        raise Unfit("is a corrupt image. Download or export it again") from None
    raise Unfit(f"has more than the limit of {limits.IMAGE_PIXELS // 10**6} million pixels. Scale it down")


def _is_oversized(size: int, width: int, height: int) -> bool:
    return size > _MOST_BYTES or max(width, height) > _MOST_SIDE or width * height > _MOST_PIXELS


def size_when_sent(size: int, width: int, height: int) -> int:
    """Estimate the bytes that a model is sent for an image, without reading it."""
    return _SHRUNK_BYTES if _is_oversized(size, width, height) else size


def for_model(raw: bytes, media_type: str) -> tuple[bytes, str]:
    """Return the image and its media type: upright, small enough for a service, and with no location in it.

    An image that is all that already is returned as it is.
    """
    with require_pillow().open(io.BytesIO(raw)) as image:
        (width, height), exif = image.size, image.getexif()
        may_tell_location = _LOCATION in exif or "xmp" in image.info
    if not (_is_oversized(len(raw), width, height) or exif.get(_ORIENTATION, 1) != 1 or may_tell_location):
        return raw, media_type
    scale = min(1, math.sqrt(_SHRUNK_PIXELS / (width * height)))
    small = shrunk(raw, min(_MOST_SIDE, round(max(width, height) * scale)))
    return as_jpeg(small, _SHRUNK_BYTES, quality=90), "image/jpeg"


def shrunk(raw: bytes, longest_side: int) -> Any:
    """Return the image shrunk to `longest_side`, upright, and on white where it is see-through."""
    pillow = require_pillow()
    from PIL import ImageOps

    with pillow.open(io.BytesIO(raw)) as image:
        image.draft(None, (longest_side, longest_side))
        image.getexif()
        image.info.pop("exif", None)  # It has been read. Pillow would write it back, and fail on a camera's odd tag.
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # Converting 16-bit grey would turn all but the darkest of it white.
        upright = upright.convert("I").point(lambda level: level / 256)
    small = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    small.thumbnail((longest_side, longest_side))
    return pillow.alpha_composite(pillow.new("RGBA", small.size, "white"), small.convert("RGBA"))


def as_jpeg(image: Any, most_bytes: int, quality: int = 80) -> bytes:
    image = image.convert("RGB")
    while True:
        image.save(buffer := io.BytesIO(), "JPEG", quality=quality)
        if buffer.tell() <= most_bytes:
            return buffer.getvalue()
        image = image.resize((max(1, image.width * 3 // 4), max(1, image.height * 3 // 4)))
