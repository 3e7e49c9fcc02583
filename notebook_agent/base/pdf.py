"""Reads and draws PDFs through pypdfium2, one thread at a time, and cuts pages out of them through pypdf."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from notebook_agent.base import limits, pdf_forms, pdf_scans
from notebook_agent.base.faults import Unfit

# PDFium is not thread-safe, even for different documents. Every object is closed under the lock, since the garbage
# collector would close it from any thread.
_LOCK = threading.RLock()


class Page(NamedTuple):
    text: str
    is_scan: bool  # It shows something, and its text is at most a stamp on that.


@contextmanager
def _opened(raw: bytes) -> Iterator[Any]:
    try:
        import pypdfium2 as pdfium
    except ImportError:
        raise Unfit("is a PDF, which needs the pdf extra. Run: pip install pypdfium2 pillow") from None
    with _LOCK:
        try:
            with closing(pdfium.PdfDocument(raw)) as document:
                yield document
        except pdfium.PdfiumError as error:
            if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
                raise Unfit("is encrypted, and needs a password to open. Save a copy with no password") from None
            raise Unfit("is a corrupt PDF, or has no pages. Export it again") from None


def has_its_end(raw: bytes) -> bool:
    return b"%%EOF" in raw[-65536:].rstrip(b"\0 \r\n")[-1024:]


def count_pages(raw: bytes) -> int:
    """Return the number of pages. Raises Unfit for a PDF that a model could not be sent."""
    if not has_its_end(raw):  # PDFium would show what is left, and say nothing.
        raise Unfit("is a corrupt PDF: its end is missing. Download or export it again")
    with _opened(raw) as document:
        if pdf_forms.is_drawn_by_adobe_alone(document):
            raise Unfit("is an XFA form, whose pages only Adobe Reader can show. Print it to a new PDF from there")
        if (pages := len(document)) > limits.PDF_PAGES:
            raise Unfit(f"has {pages:,} pages, more than the limit of {limits.PDF_PAGES}. Split it")
        for n in range(pages):
            document.get_page_size(n)
        return pages


def pages(raw: bytes) -> tuple[Page, ...]:
    with _opened(raw) as document:
        pdf_forms.load(document)
        return tuple(_page(document, n) for n in range(len(document)))


def _page(document: Any, n: int) -> Page:
    with closing(document[n]) as page, closing(page.get_textpage()) as layer:
        # PDFium joins a word that a line's end has split, and leaves this mark for the hyphen.
        text = pdf_forms.filled_text(page, layer).replace("\r\n", "\n").replace("\ufffe", "-\n")
        return Page(text, pdf_scans.is_scan(page, layer))


def picture(raw: bytes, number: int, longest_side: int) -> Any:
    """A page, counted from 1, as a Pillow image."""
    with _opened(raw) as document:
        pdf_forms.load(document)
        with closing(document[number - 1]) as page:
            with closing(page.render(scale=longest_side / max(page.get_size()))) as bitmap:
                return bitmap.to_pil().copy()


def excerpt(raw: bytes, indices: Sequence[int]) -> bytes:
    """Return a PDF of these pages, counted from 0. The same pages always give the same bytes."""
    # PDFium would leave a form's fields behind, and date each copy.
    try:
        import pypdf
    except ImportError:
        raise Unfit("can be sliced only with the pdf extra. Run: pip install pypdf") from None
    with _opened(raw) as document:
        mended = _rewritten(document)
    try:
        part = pypdf.PdfWriter()
        part.append(io.BytesIO(mended), pages=list(indices), import_outline=False)
        part.write(buffer := io.BytesIO())
    except (pypdf.errors.PyPdfError, ValueError, LookupError, TypeError, AttributeError):
        raise Unfit("is a corrupt PDF, whose pages cannot be taken apart. Export it again") from None
    return buffer.getvalue()


def unlocked(raw: bytes) -> bytes:
    """Return the PDF without the encryption that restricts its use, for which a service would refuse it."""
    if b"/Encrypt" not in raw:
        return raw
    with _opened(raw) as document:
        import pypdfium2.raw as pdfium

        return raw if pdfium.FPDF_GetSecurityHandlerRevision(document) == -1 else _rewritten(document)


def _rewritten(document: Any) -> bytes:
    """Return the document as PDFium understands it, with no encryption and no random ID."""
    import pypdfium2.raw as pdfium

    document.save(buffer := io.BytesIO(), flags=pdfium.FPDF_REMOVE_SECURITY)
    body, keyword, trailer = buffer.getvalue().rpartition(b"trailer")
    return body + keyword + re.sub(rb"/ID\[.*<\w+>\]", b"", trailer, flags=re.DOTALL)
