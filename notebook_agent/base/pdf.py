"""Reads PDFs through pypdfium2, one thread at a time."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit

# PDFium is not thread-safe, even for different documents. Every object is closed under the lock, since the garbage
# collector would close it from any thread.
_LOCK = threading.RLock()
_ENCRYPTED = "is encrypted. Save a copy with no password and no restrictions"
_CAPTION_CHARS = 100  # A scanner's app stamps about a line of text on its pictures.


class Page(NamedTuple):
    text: str
    is_scan: bool  # It shows something that its text layer does not say.


@contextmanager
def _opened(raw: bytes) -> Iterator[Any]:
    try:
        import pypdfium2 as pdfium
    except ImportError:
        raise Unfit("is a PDF, which needs the pdf extra. Run: pip install pypdfium2 pillow") from None
    with _LOCK:
        try:
            with closing(pdfium.PdfDocument(raw)) as document:
                if pdfium.raw.FPDF_GetSecurityHandlerRevision(document) != -1:
                    raise Unfit(_ENCRYPTED)
                yield document
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Unfit(_ENCRYPTED) from None
            raise Unfit("is a corrupt PDF, or has no pages. Export it again") from None


def count_pages(raw: bytes) -> int:
    """Return the number of pages. Raises Unfit for a PDF that a model could not be sent."""
    if b"%%EOF" not in raw[-65536:].rstrip(b"\0 \r\n")[-1024:]:  # PDFium would show what is left, and say nothing.
        raise Unfit("is a corrupt PDF: its end is missing. Download or export it again")
    with _opened(raw) as document:
        if (pages := len(document)) > limits.PDF_PAGES:
            raise Unfit(f"has {pages:,} pages, more than the limit of {limits.PDF_PAGES}. Split it")
        for n in range(pages):
            document.get_page_size(n)
        return pages


def pages(raw: bytes) -> tuple[Page, ...]:
    with _opened(raw) as document:
        return tuple(_page(document, n) for n in range(len(document)))


def _page(document: Any, n: int) -> Page:
    with closing(document[n]) as page, closing(page.get_textpage()) as layer:
        # PDFium joins a word that a line's end has split, and leaves this mark for the hyphen.
        text = layer.get_text_range().replace("\r\n", "\n").replace("\ufffe", "-\n")
        return Page(text, len(text.strip()) < _CAPTION_CHARS and _is_scan(page, has_text=bool(text.strip())))


def _is_scan(page: Any, has_text: bool) -> bool:
    import pypdfium2 as pdfium

    if not has_text:
        return bool(pdfium.raw.FPDFPage_CountObjects(page))
    boxes = [picture.get_bounds() for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE])]
    covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(covered >= page.get_width() * page.get_height() / 2)


def picture(raw: bytes, number: int, longest_side: int) -> Any:
    """A page, counted from 1, as a Pillow image."""
    with _opened(raw) as document:
        document.init_forms()  # Or what was typed into a form would not show.
        with closing(document[number - 1]) as page:
            with closing(page.render(scale=longest_side / max(page.get_size()))) as bitmap:
                return bitmap.to_pil().copy()
