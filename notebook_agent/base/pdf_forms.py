"""Puts what was typed or ticked in a PDF's form into the text of its page, beside its label.

It works on what `pdf` has opened, and under that module's lock.
"""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

_TICKED, _UNTICKED = "[x]", "[ ]"


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def distance(self, other: _Box) -> float:
        across = max(0, self.left - other.right, other.left - self.right)
        return math.hypot(across, max(0, self.bottom - other.top, other.bottom - self.top))


class _Letter(NamedTuple):
    at: int  # Its place in the page's text.
    box: _Box


def is_drawn_by_adobe_alone(document: Any) -> bool:
    """Whether it is a dynamic XFA form. Its one real page says only "Please wait"."""
    import pypdfium2.raw as pdfium

    return bool(document.get_formtype() == pdfium.FORMTYPE_XFA_FULL)


def load(document: Any) -> None:
    """Load the form, so that its fields can be read and drawn. Call it before any page is opened."""
    import pypdfium2 as pdfium

    # `init_forms` does this too, but skips a PDF that has lost its list of fields, and logs a warning about XFA.
    config = pdfium.raw.FPDF_FORMFILLINFO(version=2)
    document.formenv = pdfium.PdfFormEnv(pdfium.raw.FPDFDOC_InitFormFillEnvironment(document, config), config)


def filled_text(page: Any, layer: Any) -> str:
    """Return the text of the page, with each entry of its form."""
    entries = [(entry, _box(each)) for each in _annotations(page) if (entry := _entry(page.formenv, each))]
    if not entries:
        return str(layer.get_text_range())
    characters = [layer.get_text_range(at, 1) for at in range(layer.count_chars())]
    letters = [_Letter(at, _Box(*layer.get_charbox(at))) for at, each in enumerate(characters) if each.strip(" \r\n_")]
    placed: dict[int, list[str]] = {}
    for entry, box in sorted(entries, key=lambda each: (-round(each[1].top), each[1].left)):
        placed.setdefault(_place(box, entry in (_TICKED, _UNTICKED), letters), []).append(entry)
    text = ""
    for start, end in pairwise([0, *sorted(placed), len(characters)]):
        words = layer.get_text_range(start, end - start) if end > start else ""
        text = _joined(_joined(text, words), " ".join(placed.pop(end, ())))
    return text


def _joined(left: str, right: str) -> str:
    return f"{left} {right}" if left[-1:].strip() and right[:1].strip() else left + right


def _place(field: _Box, is_tick: bool, letters: list[_Letter]) -> int:
    """Return where in the page's text an entry goes.

    Its label is the nearest text, unless there is some just before it on its line. A tick's may come after it.
    """
    if not letters:
        return 0
    on_line = [each for each in letters if field.bottom <= (each.box.bottom + each.box.top) / 2 <= field.top]
    before = [each for each in on_line if each.box.right <= field.left + 1]
    nearest = min((on_line if is_tick else before) or letters, key=lambda each: field.distance(each.box))
    above = [each for each in letters if _is_just_above(each.box, field)]
    if above and not is_tick and (not before or field.distance(nearest.box) > _height(field) * 3):
        return max(each.at for each in above) + 1
    if nearest in on_line:
        return nearest.at if nearest.box.left >= field.right - 1 else nearest.at + 1
    return _end_of_label(nearest, letters)


def _height(box: _Box) -> float:
    return box.top - box.bottom


def _is_just_above(letter: _Box, field: _Box) -> bool:
    return field.left - 3 <= letter.left <= field.right and -2 <= letter.bottom - field.top <= 10


def _end_of_label(letter: _Letter, letters: list[_Letter]) -> int:
    """Return the place after the words that run on from this letter."""
    for following in letters[letters.index(letter) + 1 :]:
        if following.at > letter.at + 2:  # A line break is two characters, and a space is one.
            break
        letter = following
    return letter.at + 1


def _annotations(page: Any) -> Iterator[Any]:
    """Yield the fields and other annotations that a reader of the page sees."""
    import pypdfium2.raw as pdfium

    for n in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, n)
        try:
            if not pdfium.FPDFAnnot_GetFlags(annotation) & (
                pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
            ):
                yield annotation
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _box(annotation: Any) -> _Box:
    import pypdfium2.raw as pdfium

    pdfium.FPDFAnnot_GetRect(annotation, rect := pdfium.FS_RECTF())
    (left, right), (bottom, top) = sorted((rect.left, rect.right)), sorted((rect.bottom, rect.top))
    return _Box(left, bottom, right, top)


def _entry(form: Any, annotation: Any) -> str:
    """Return what a field shows, or what was typed straight onto the page. It is empty for anything else."""
    import pypdfium2.raw as pdfium

    if pdfium.FPDFAnnot_GetSubtype(annotation) == pdfium.FPDF_ANNOT_FREETEXT:
        return _string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    match pdfium.FPDFAnnot_GetFormFieldType(form, annotation):
        case pdfium.FPDF_FORMFIELD_CHECKBOX | pdfium.FPDF_FORMFIELD_RADIOBUTTON:
            return _TICKED if pdfium.FPDFAnnot_IsChecked(form, annotation) else _UNTICKED
        case pdfium.FPDF_FORMFIELD_COMBOBOX | pdfium.FPDF_FORMFIELD_LISTBOX:
            options = range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
            chosen = [n for n in options if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, n)]
            labels = ", ".join(_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, n) for n in chosen)
            return labels or _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
        case pdfium.FPDF_FORMFIELD_TEXTFIELD:
            is_secret = pdfium.FPDFAnnot_GetFormFieldFlags(form, annotation) & pdfium.FPDF_FORMFLAG_TEXT_PASSWORD
            return "" if is_secret else _string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
    return ""


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call one of PDFium's getters, which give their length first and then fill a buffer."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return "\n".join(bytes(buffer)[:-2].decode("utf-16-le", "replace").strip().splitlines())
