"""Makes small PDFs, scans and images."""

from __future__ import annotations

import io
import random
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT = 595, 842
# The font's own glyphs for two ligatures take the place of two unused codes.
_LIGATURES = {"ﬁ": "\x01", "ﬂ": "\x02"}
_FONT = (
    b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica "
    b"/Encoding << /BaseEncoding /WinAnsiEncoding /Differences [1 /fi /fl] >> >>"
)


class Scanned(str):
    """A page that is only a picture of this text. `stamp` is real text on top of it."""

    stamp = ""


def image(text: str = "Total 15.50", kind: str = "PNG", size: tuple[int, int] = (WIDTH, HEIGHT)) -> bytes:
    picture = Image.new("L", size, "white")
    ImageDraw.Draw(picture).multiline_text((50, 50), text, font=ImageFont.load_default(16), spacing=8)
    picture.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def pdf(*pages: str, padding: int = 0, encrypted: bool = False) -> bytes:
    """A page for each text. `padding` is a number of bytes that no page uses. No password opens an encrypted one."""
    objects = [b"<< /Type /Catalog /Pages 2 0 R >>", b"", _FONT]

    def add(body: bytes) -> int:
        objects.append(body)
        return len(objects)

    kids = []
    for page in pages:
        drawn, resources = _lines(page), b"/Font << /F 3 0 R >>"
        if isinstance(page, Scanned):
            keys = b"/Subtype/Image /Width %d /Height %d /ColorSpace/DeviceGray /BitsPerComponent 8 /Filter/DCTDecode"
            resources += b" /XObject << /I %d 0 R >>" % add(_stream(image(page, "JPEG"), keys % (WIDTH, HEIGHT)))
            drawn = b"q %d 0 0 %d 0 0 cm /I Do Q " % (WIDTH, HEIGHT) + _lines(page.stamp)
        body = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 %d %d] /Resources << %s >> /Contents %d 0 R >>"
        kids.append(b"%d 0 R" % add(body % (WIDTH, HEIGHT, resources, add(_stream(drawn)))))
    objects[1] = b"<< /Type /Pages /Kids [%s] /Count %d >>" % (b" ".join(kids), len(kids))
    if padding:
        add(_stream(random.Random(0).randbytes(padding)))
    lock = b"<< /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (b"ab" * 32, b"cd" * 32)
    return _whole(objects, b"/Encrypt %d 0 R /ID [<00> <00>]" % add(lock) if encrypted else b"")


def _lines(text: str) -> bytes:
    if not text:
        return b""
    coded = text.translate(str.maketrans(_LIGATURES)).encode("cp1252")
    shown = b" T* ".join(b"<%s> Tj" % line.hex().encode() for line in coded.split(b"\n"))
    return b"BT /F 14 Tf 20 TL 50 780 Td %s ET" % shown


def _stream(data: bytes, keys: bytes = b"") -> bytes:
    return b"<< %s /Length %d >>\nstream\n%s\nendstream" % (keys, len(data), data)


def _whole(objects: Sequence[bytes], trailer: bytes) -> bytes:
    raw, table = b"%PDF-1.4\n", b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(raw)
        raw += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    end = b"trailer\n<< /Size %d /Root 1 0 R %s >>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, trailer, len(raw))
    return raw + table + end
