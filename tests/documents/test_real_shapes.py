"""Forms, scans, locked statements and phone photos: what is read from them, and what a model is sent."""

import io
import random
import struct

import pandas as pd
import pypdf
import pytest
from PIL import Image
from support.documents import HEIGHT, WIDTH, Scanned, _stream, _whole, image, pdf
from support.file_rules import sent

import notebook_agent as na
from notebook_agent.views.file_previews import preview

READ = {"name": "read", "type": "ai", "prompt": "{{doc}}"}
LINE = "The tenant shall pay the rent on the first day of each month"
FONT = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"


def words(text, x=70, y=600, lines=1, mode=0):
    return f"BT /F 10 Tf {mode} Tr 12 TL {x} {y} Td {f'({text}) Tj T* ' * lines} ET "


def two_pages(drawn, *more, page="", root="", resources=""):
    """A cover, and then this page. The objects in `more` are numbered from 7."""
    start = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 %d %d]/Resources<<%s" % (WIDTH, HEIGHT, FONT)
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{root}>>".encode(),
        b"<</Type/Pages/Kids[3 0 R 4 0 R]/Count 2>>",
        start + b">>/Contents 5 0 R>>",
        start + f"{resources}>>/Contents 6 0 R{page}>>".encode(),
        _stream(words("Cover").encode()),
        _stream(drawn.encode()),
    ]
    return na.File(_whole([*objects, *more], b""), name="a.pdf")


def form(amount="418.20"):
    """Its fields have no appearance streams, and its two radio buttons share a parent."""
    dot = "/Parent 7 0 R/AP<</N<</%s 8 0 R>>>>/AS/%s"
    fields = [
        (150, 700, f"/FT/Tx/T(amount)/V({amount})"),
        (150, 670, "/FT/Ch/Ff 131072/T(land)/Opt[[(FR)(France)][(DE)(Germany)]]/V(DE)"),
        (70, 640, dot % ("y", "Off")),
        (150, 640, dot % ("n", "n")),
        (70, 595, "/FT/Tx/T(town)/V(Bonn)"),
        (300, 700, "/FT/Tx/T(hidden)/V(internal)/F 2"),
        (300, 670, "/FT/Tx/Ff 8192/T(pin)/V(1234)"),
    ]
    widgets = [
        f"<</Subtype/Widget/P 4 0 R/DA(/F 10 Tf 0 g){keys}"
        f"/Rect[{x} {y - 3} {x + (12 if 'AS' in keys else 90)} {y + 11}]>>"
        for x, y, keys in fields
    ]
    typed = "<</Subtype/FreeText/Rect[150 557 250 571]/DA(/F 10 Tf)/Contents(3 May)>>"
    labels = [("Amount:", 70, 700), ("Country:", 70, 670), ("Yes", 90, 640), ("No", 170, 640), ("Town", 70, 610)]
    return two_pages(
        "".join(words(*label) for label in [*labels, ("Date:", 70, 560)]),
        b"<</FT/Btn/Ff 32768/T(paid)/V/n/Kids[11 0 R 12 0 R]>>",
        _stream(b"2 2 8 8 re f", b"/Subtype/Form/BBox[0 0 12 12]"),
        *(each.encode() for each in [*widgets, typed]),
        page=f"/Annots[{' '.join(f'{n} 0 R' for n in range(9, 17))}]",
        root=f"/AcroForm<</Fields[7 0 R 9 0 R 10 0 R 13 0 R 14 0 R 15 0 R]/DR<<{FONT.decode()}>>>>",
    )


def test_what_was_put_into_a_form_stands_beside_its_label_in_a_slice_too():
    filled = "Amount: 418.20\nCountry: Germany\n[ ] Yes [x] No\nTown Bonn\nDate: 3 May"
    assert (form().text, form()[1:].text) == (f"Cover\n\f{filled}", filled)
    assert preview(form("9.99"), 2).image != preview(form(), 2).image == preview(form()[1:]).image


def test_a_slice_of_a_form_holds_no_entry_of_another_page():
    field = b"<</Subtype/Widget/FT/Tx/Parent 7 0 R/P %d 0 R/T(%s)/V(%s)/Rect[70 700 170 712]>>"
    parts = b"<</T(all)/Kids[8 0 R 9 0 R]>>", field % (3, b"a", b"Private"), field % (4, b"b", b"Public")
    raw = two_pages("", *parts, page="/Annots[9 0 R]", root="/AcroForm<</Fields[7 0 R]>>").bytes
    part = na.File(raw, name="a.pdf")[1:]
    assert (part.text, b"Private" in part.bytes, part.bytes.count(b"/MediaBox")) == ("Public", False, 1)


def test_a_form_that_only_adobe_reader_shows_is_refused():
    assert "XFA" in two_pages(words("Please wait"), root="/NeedsRendering true/AcroForm<</Fields[]/XFA[]>>").error


PRINTED, LETTERHEAD, BLANK = "\n".join([LINE] * 30), "Example Ltd", ""


@pytest.mark.parametrize(
    ("pictured", "text", "is_scan"),
    [
        (PRINTED, "", True),
        (PRINTED, words(LINE, y=825, lines=4), True),
        (PRINTED, words("RECEIVED 3 May"), True),
        (PRINTED, words(LINE, lines=5), True),
        (PRINTED, words(LINE, y=700, lines=15, mode=3), False),
        (LETTERHEAD, words("Paid, with thanks."), False),
        (LETTERHEAD, words(LINE, lines=8), False),
        (BLANK, "", False),
    ],
    ids=["scan", "long header", "stamp", "long stamp", "OCR", "short letter", "letter", "blank side"],
)
def test_a_page_is_scanned_if_it_shows_far_more_than_its_text_says(pictured, text, is_scan):
    keys = b"/Subtype/Image/Width %d/Height %d/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/DCTDecode"
    picture = _stream(image(pictured, "JPEG"), keys % (WIDTH, HEIGHT))
    group = _stream(b"/I Do", b"/Subtype/Form/BBox[0 0 1 1]/Resources<</XObject<</I 7 0 R>>>>")
    doc = two_pages(f"q {WIDTH} 0 0 {HEIGHT} 0 0 cm /G Do Q {text}", picture, group, resources="/XObject<</G 8 0 R>>")
    assert doc.scanned_pages == [2] * is_scan


def test_a_white_page_and_a_framed_heading_are_not_scanned():
    assert two_pages("1 g 0 0 595 842 re f").scanned_pages == []
    assert two_pages("100 100 400 600 re S " + words("Notes", y=800)).scanned_pages == []


def test_a_stamped_photo_and_letters_drawn_as_shapes_under_a_header_are_scanned():
    grey = _stream(b"\x50", b"/Subtype/Image/Width 1/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8")
    stamped = f"q {WIDTH} 0 0 {HEIGHT} 0 0 cm /I Do Q {words('RECEIVED 3 May')}"
    assert two_pages(stamped, grey, resources="/XObject<</I 7 0 R>>").scanned_pages == [2]
    shapes = "".join(f"{x} {y} 3 7 re f " for x in range(70, 520, 6) for y in range(400, 700, 12))
    assert two_pages(shapes + words("Page 2", y=800)).scanned_pages == [2]


def test_text_with_a_page_missing_is_not_sent(work, server):
    doc = na.File(pdf("Cover", Scanned("Total 15.50")), name="a.pdf")
    run = work(READ | {"prompt": "Read {{doc.text}}"}).run({"doc": doc}, live=True)
    assert (run.status, server.requests) == ("failed", []) and "no text layer on page 2 of 2" in run.error


def test_a_slice_counts_as_a_list_does_and_holds_no_other_page():
    raw = pdf(*(f"Page {n}" for n in range(1, 16)))
    doc, part = na.File(raw, name="terms.pdf"), na.File(raw, name="copy.pdf")[10:14]
    assert (part.name, part.pages, part.find("Page 11"), part) == ("copy (pages 11-14).pdf", 4, 1, doc[10:14])
    assert part.bytes.count(b"endstream") == 4 and b"Date" not in part.bytes
    assert (doc[-1:].text, doc[14:99].text, doc[:]) == ("Page 15", "Page 15", doc)
    for wrong in (3, "a", slice(15, 20), slice(4, 2), slice(0, 2, 0)):
        with pytest.raises(na.UsageError, match=r"15 pages.*doc\[0:1\] is page 1"):
            doc[wrong]
    assert pd.DataFrame([[doc]]).assign(part=part).shape == (1, 2)


def test_a_pdf_that_only_forbids_editing_is_read_and_sent_unlocked(work, server):
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Balance 12.50", "Terms")))
    writer.encrypt("", "owner", permissions_flag=pypdf.constants.UserAccessPermissions.PRINT)
    writer.write(locked := io.BytesIO())
    doc = na.File(locked.getvalue(), name="statement.pdf")
    work(READ).run({"doc": doc}, live=True)
    copy = pypdf.PdfReader(io.BytesIO(sent(server.requests[0])[0]))
    assert (copy.is_encrypted, copy.pages[0].extract_text(), doc[:1].text) == (False, "Balance 12.50", "Balance 12.50")


def photo(picture, kind="JPEG", tags=(), **options):
    (exif := Image.Exif()).update(dict(tags))
    picture.save(saved := io.BytesIO(), kind, exif=exif, **options)
    return na.File(saved.getvalue(), name="photo")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_photo_is_sent_upright_and_without_its_location(work, server, kind):
    (picture := Image.new("RGB", (80, 60), "white")).paste("black", (0, 0, 20, 20))
    turned, located = photo(picture, kind, {0x0112: 6}), photo(picture, kind, {0x8825: {1: "N"}})
    plain = photo(picture, kind, {0x0112: 1})
    work(READ).run({"doc": [turned, located, plain]}, live=True)
    upright, private, same = (each for each in sent(server.requests[0]) if isinstance(each, bytes))
    upright, private = Image.open(io.BytesIO(upright)), Image.open(io.BytesIO(private))
    assert upright.size == (60, 80) and max(upright.getpixel((55, 5))) < 50 and "60 × 80" in repr(turned)
    assert (dict(upright.getexif()), dict(private.getexif()), same) == ({}, {}, plain.bytes)


def test_a_photo_with_a_malformed_tag_is_still_turned():
    tags = struct.pack("<IH HHII HHI4s I", 8, 2, 0x0112, 3, 1, 6, 0x011A, 2, 4, b"abc", 0)
    Image.new("RGB", (80, 60)).save(saved := io.BytesIO(), "JPEG", exif=b"Exif\0\0II*\0" + tags)
    shown = na.File(saved.getvalue(), name="a.jpg")._repr_mimebundle_()["image/jpeg"]
    assert Image.open(io.BytesIO(shown)).size == (60, 80)


def test_large_photos_are_shrunk_for_the_model_and_kept_whole(work, server, monkeypatch):
    large = photo(Image.frombytes("L", (4032, 3024), random.Random(0).randbytes(4032 * 3024)), quality=90)
    monkeypatch.setattr("notebook_agent.base.limits.REQUEST_FILE_BYTES", len(large.bytes) - 1)
    run = work(READ).run({"doc": large}, live=True)
    [got] = sent(server.requests[0])
    assert len(got) < 2 * 2**20 < 5 * 2**20 < len(run.data["doc"].bytes)
    assert 1500 < Image.open(io.BytesIO(got)).width < 2400
