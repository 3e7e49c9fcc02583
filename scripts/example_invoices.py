"""Makes the files that notebooks/invoices.ipynb reads. The companies are made up.

A file is known by its content, and another version of Pillow may draw the scan differently. If a file changes, save the
notebook's cases again.
"""

import io
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from PIL import Image
from support.documents import image, pdf
from support.shop import REPOSITORY

LEAF = """\
Highland Leaf Ltd
accounts@leaf.example

Invoice HL-2041
Issued 2 March 2026

Assam, 10 kg: 184.00
Darjeeling, 4 kg: 126.50
Delivery: 12.00

Total due: 322.50 EUR"""

TINS = """\
Tin and Lid Company
billing@tins.example

Invoice 0087
Issued 3 March 2026

Tins, 200 pieces: 150.00
=== Rush order ===: 25.00

Continued on page 2"""

TINS_PAGE_2 = """\
Invoice 0087, page 2

Returned pallets: -15.00

Amount payable: 160.00 EUR"""

# Its total is 9.00 more than its lines.
CUPS = """\
Paper Cup Supply
orders@cups.example

Invoice PC-118
Issued 5 March 2026

Cups, 1000 pieces: 96.00
Lids, 1000 pieces: 38.40

Total: 143.40 EUR"""

DAIRY = """\
Meadow Dairy
office@dairy.example

Invoice 553
Issued 4 March 2026

Whole milk, 40 l: 46.00
Oat drink, 12 l: 21.60

Total: 67.60 EUR"""


def scan(text: str) -> bytes:
    """Only a picture of the text, a little askew."""
    page = Image.open(io.BytesIO(image(text, size=(420, 360))))
    page.rotate(1.5, Image.Resampling.BICUBIC, fillcolor="white").quantize(8).save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def main() -> None:
    folder = REPOSITORY / "notebooks/invoices/inbox"
    (folder / "highland-leaf.pdf").write_bytes(pdf(LEAF))
    (folder / "meadow-dairy.png").write_bytes(scan(DAIRY))
    (folder / "paper-cup.pdf").write_bytes(pdf(CUPS))
    (folder / "tin-and-lid.pdf").write_bytes(pdf(TINS, TINS_PAGE_2))


if __name__ == "__main__":
    main()
