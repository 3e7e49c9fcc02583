"""Checks and shrinks images through Pillow."""

from __future__ import annotations

import io
from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit

_TOO_WIDE = f"has a side longer than the limit of {limits.IMAGE_SIDE:,} pixels. Scale it down"


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise Unfit("needs the pdf extra. Run: pip install pypdfium2 pillow") from None
    return Image


def measure(raw: bytes) -> tuple[int, int]:
    """The width and the height. Raises Unfit for an image that a model could not be sent."""
    pillow = require_pillow()
    try:
        with pillow.open(io.BytesIO(raw)) as image:
            width, height = image.size
            if max(width, height) <= limits.IMAGE_SIDE:
                image.draft(None, (1, 1))  # A JPEG then decodes quickly, and still to its end.
                image.load()
                return width, height
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
        pass
    except (OSError, ValueError, SyntaxError, EOFError):
        raise Unfit("is a corrupt image. Download or export it again") from None
    raise Unfit(_TOO_WIDE)


def shrunk(raw: bytes, longest_side: int) -> Any:
    """Return the image shrunk to `longest_side`, upright, and on white where it is see-through."""
    pillow = require_pillow()
    from PIL import ImageOps

    with pillow.open(io.BytesIO(raw)) as image:
        image.draft(None, (longest_side, longest_side))
        # Converting 16-bit grey would turn all but the darkest of it white.
        narrowed = image.convert("I").point(lambda level: level / 256) if image.mode.startswith("I") else image
        small = ImageOps.exif_transpose(narrowed).convert("RGBA")
    small.thumbnail((longest_side, longest_side))
    return pillow.alpha_composite(pillow.new("RGBA", small.size, "white"), small)


def as_jpeg(image: Any, most_bytes: int) -> bytes:
    image = image.convert("RGB")
    while True:
        image.save(buffer := io.BytesIO(), "JPEG", quality=80)
        if buffer.tell() <= most_bytes:
            return buffer.getvalue()
        image = image.resize((max(1, image.width * 3 // 4), max(1, image.height * 3 // 4)))
