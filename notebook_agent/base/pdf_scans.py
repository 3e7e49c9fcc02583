"""Tells a scanned page of a PDF from a page with text of its own, by weighing its text against what else it shows.

It works on what `pdf` has opened, and under that module's lock.
"""

from __future__ import annotations

from contextlib import closing
from typing import Any

from notebook_agent.base import pictures

_MARGIN = 0.1  # Of each side. Headers, footers and page numbers are here, and the page's body is within.
_RIM = 0.02  # Of each side. A scanner leaves its shadow here.
_STAMP_LETTERS, _PAGE_LETTERS, _DUST_LETTERS = 200, 1000, 2
# At this size, a printed letter has about so many pixels at which the grey level jumps by so much.
_SIDE, _EDGES_PER_LETTER, _JUMP = 1000, 40, 40
_DARKEST_PAPER = 180


def is_scan(page: Any, layer: Any) -> bool:
    """Whether the page shows much more than its text says. This hides the page's text, so draw nothing after it."""
    import pypdfium2.raw as pdfium

    left, bottom, right, top = page.get_bbox()
    across, down = (right - left) * _MARGIN, (top - bottom) * _MARGIN
    own = len("".join(layer.get_text_bounded(left + across, bottom + down, right - across, top - down).split()))
    if own >= _PAGE_LETTERS:
        return False
    objects = [each for each in page.get_objects() if each.type != pdfium.FPDF_PAGEOBJ_FORM]
    texts = [each for each in objects if each.type == pdfium.FPDF_PAGEOBJ_TEXT]
    has_text = bool(layer.get_text_range().strip())
    modes = {pdfium.FPDFTextObj_GetTextRenderMode(each) for each in texts}
    if has_text and (len(texts) == len(objects) or pdfium.FPDF_TEXTRENDERMODE_INVISIBLE in modes):
        return False  # It has nothing but text, or it has been through OCR, whose text is invisible.
    pictured = sum(_area(each) for each in objects if each.type == pdfium.FPDF_PAGEOBJ_IMAGE)
    is_picture = pictured >= (right - left) * (top - bottom) / 3
    if own and not is_picture:
        return False

    for each in texts if has_text else ():
        pdfium.FPDFPageObj_SetIsActive(each, False)
    rest = _drawn(page)
    if is_picture and own < _STAMP_LETTERS and _is_dark(rest):
        return True  # It is a photo, and no writing paper.
    if own:
        return _letters_in(rest, _MARGIN) > 3 * own
    if has_text and not is_picture:
        return _letters_in(rest, _MARGIN) > _STAMP_LETTERS  # Fewer may be a frame or a rule.
    return _letters_in(rest, _RIM) > _DUST_LETTERS


def _area(picture: Any) -> float:
    """Return the area that a picture takes on the page. Its own bounds ignore the scale of a group that holds it."""
    bounds, group = picture.get_bounds(), picture.container
    while group is not None:
        bounds, group = group.get_matrix().on_rect(*bounds), group.container
    left, bottom, right, top = bounds
    return float((right - left) * (top - bottom))


def _drawn(page: Any) -> Any:
    pictures.require_pillow()
    scale = _SIDE / max(page.get_size())
    with closing(page.render(scale=scale, grayscale=True, draw_annots=False, may_draw_forms=False)) as bitmap:
        return bitmap.to_pil().convert("L")


def _is_dark(image: Any) -> bool:
    return bool(sum(image.histogram()[:_DARKEST_PAPER]) > image.width * image.height / 3)


def _letters_in(image: Any, margin: float) -> float:
    """Estimate how many printed letters would make the marks within the margin. A plain band or tint makes few."""
    from PIL import ImageChops, ImageOps

    jumps = ImageChops.difference(image, ImageChops.offset(image, 1))
    within = ImageOps.crop(jumps, (int(image.width * margin), int(image.height * margin)))
    return float(sum(within.histogram()[_JUMP:]) / _EDGES_PER_LETTER)
