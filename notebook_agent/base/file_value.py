"""`na.File`, and the reference by which JSON holds one."""

from __future__ import annotations

import builtins
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from notebook_agent.base import pdf
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_content import Content
from notebook_agent.base.file_formats import FORMATS, FileFacts
from notebook_agent.base.wording import count, printable, shorten
from notebook_agent.errors import UsageError

FILE_KEY = "$file"
TEMPLATE_FIELDS = ("name", "pages", "text")


class File:
    """A PDF, an image or a text file as a value of run data. In a prompt, `{{doc}}` sends it to the model.

    It is known by its content: a renamed copy is equal to it, and has the same key. A file that cannot be used does not
    raise here. It has an `error`, and fails its own row before anything is spent.

    Args:
        path: Where the file is. Or its bytes, as an email's attachment gives them; then `name` is needed.
        name: What people and the model see it called. The default is the last part of the path.

    Example:
        >>> doc = na.File("config.yaml")
        >>> note = na.File(b"Ship on Friday.", name="note.txt")
    """

    __slots__ = ("_content", "_error", "_name")

    def __init__(self, path: str | os.PathLike[str] | builtins.bytes, *, name: str | None = None) -> None:
        self._content: Content | None = None
        self._error: str | None = None
        self._name = shown = str(name or "(no name)")
        try:
            if isinstance(path, builtins.bytes | bytearray | memoryview):
                if not name:
                    raise UsageError("a File of bytes needs a name.", next_step='Add name="scan.png", or the like.')
                self._content = Content.of_bytes(builtins.bytes(path), shown)
            elif isinstance(path, str | os.PathLike) and (shown := os.fsdecode(path)).strip():
                self._name = str(name or Path(shown).name)
                self._content = Content.of_path(Path(os.path.abspath(os.path.expanduser(shown))), self._name)
            else:  # As an empty cell gives it.
                self._error = f"na.File takes a path, not {shorten(repr(path), 60)}"
        except Unfit as error:
            self._error = f'the file "{shorten(printable(shown))}" {error}'

    @property
    def name(self) -> str:
        """Its name, with no folder.

        Example:
            >>> assert na.File("config.yaml").name == "config.yaml"
        """
        return self._name

    @property
    def error(self) -> str | None:
        """Why it cannot be used, or None.

        Example:
            >>> assert "does not exist" in na.File("nowhere.pdf").error
        """
        try:
            with reading(self) as content:
                content.check()
        except Unfit as error:
            return str(error)
        return None

    @property
    def bytes(self) -> builtins.bytes:
        """Its content. Raises `UsageError` if it has an `error`.

        Example:
            >>> assert na.File(b"Hello", name="note.txt").bytes == b"Hello"
        """
        with _for_users(self) as content:
            return content.read()

    @property
    def pages(self) -> int:
        """How many pages a PDF has. An image or a text file has one.

        Example:
            >>> assert na.File("config.yaml").pages == 1
        """
        with _for_users(self) as content:
            return content.facts.pages

    @property
    def text(self) -> str:
        """Its text, with what was typed into a form, and with a form feed between a PDF's pages.

        Raises `UsageError` if it has `scanned_pages`, since their words would be missing. There is no OCR.

        Example:
            >>> assert "pipelines" in na.File("config.yaml").text
        """
        if self.scanned_pages:
            next_step = "Send the file itself, take other pages as in doc[0:2], or put it through OCR."
            raise UsageError(f"{lack_of_text(self)}.", next_step=next_step)
        whole = text_layer(self)
        return whole if whole.strip() else ""

    @property
    def scanned_pages(self) -> list[int]:
        """The pages, counted from 1, that are pictures with no text of their own but for a stamp or a header.

        An image is one such page. A blank page is not, and nor is a scan that has been through OCR.

        Example:
            >>> assert na.File("config.yaml").scanned_pages == []
        """
        with _for_users(self) as content:
            return [number for number, page in enumerate(content.pages(), 1) if page.is_scan]

    @property
    def has_text(self) -> bool:
        """Whether any page has text of its own for `find` to search. It may have `scanned_pages` too.

        Example:
            >>> assert na.File("config.yaml").has_text
        """
        with _for_users(self) as content:
            return any(page.text.strip() and not page.is_scan for page in content.pages())

    def find(self, quote: str) -> int | None:
        """Look for a quotation. Spacing, line breaks, hyphenation, ligatures and curly quotes make no difference.

        Args:
            quote: Whole words and whole numbers, in their own letter case. "5.50" is not found in "15.50", nor
                "refundable" in "non-refundable".

        Returns:
            The page on which it begins, from 1. None if it is empty, or is not in the text. What
            `scanned_pages` show is not searched.

        Raises:
            UsageError: It is an image, or is all scans, so there is nothing to search. See `has_text`.

        Example:
            >>> assert na.File(b"Total due: 15.50", name="bill.txt").find("due:  15.50") == 1
        """
        from notebook_agent.base import quotations  # Its patterns are slow to compile.

        if not isinstance(quote, str | None):
            raise UsageError(f"find takes text, not {shorten(repr(quote), 60)}.", next_step="Pass it as it is printed.")
        with _for_users(self) as content:
            pages = content.pages()
        if not quote or not quote.strip():
            return None
        # No quotation runs through a page that cannot be read.
        found = quotations.page_of(quote, [page.text + "\0" * page.is_scan for page in pages])
        if found is None and not self.has_text and self.scanned_pages:
            raise UsageError(
                f"{lack_of_text(self)}, so the quotation cannot be checked.",
                next_step="Test has_text first, and leave such a file to a person; or put it through OCR.",
            )
        return found

    def __getitem__(self, pages: slice) -> File:
        """Return a `File` of some of a PDF's pages. As in a list, `doc[10:14]` is the 11th page to the 14th."""
        try:
            indices = range(self.pages)[pages]
        except (TypeError, ValueError, IndexError):
            indices = None
        if not isinstance(indices, range) or not indices:
            raise UsageError(
                f'that is no range of the {count(self.pages, "page")} of "{shorten(printable(self._name))}".',
                next_step="Slice it like a list: doc[0:1] is page 1, and doc[10:14] is pages 11 to 14.",
            )
        if indices == range(self.pages):
            return self
        numbers = [str(index + 1) for index in indices]
        listed = f"{numbers[0]}-{numbers[-1]}" if indices.step == 1 and len(numbers) > 1 else ",".join(numbers)
        name = f"{Path(self._name).stem} (page{'s' * (len(numbers) > 1)} {shorten(listed, 40)}).pdf"
        with _for_users(self) as content:
            return File(pdf.excerpt(content.read(), indices), name=name)

    __iter__ = None  # Or Python would take whatever has `__getitem__` for a sequence.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and identity(self) == identity(other)

    def __hash__(self) -> int:
        return hash(identity(self))

    def __repr__(self) -> str:
        return f"<File {shorten(printable(self._name))}, {summary(self)}>"

    def __deepcopy__(self, memo: object) -> File:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the file with its bytes, or with its error.

        A worker on another machine has neither the path nor the store.
        """
        try:
            with reading(self) as content:
                return _made, (self._name, Content(content.facts, content.read()))
        except Unfit as error:
            return _made, (self._name, None, str(error))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        with suppress(Unfit), reading(self) as content:
            if content.facts.format.kind == "text":
                return {"text/plain": f"{self!r}\n{printable(shorten(content.pages()[0].text, 1000))}"}
            return {"text/plain": repr(self), "image/jpeg": content.picture()}
        return {"text/plain": repr(self)}


def _made(name: str, content: Content | None, error: str | None = None) -> File:
    file = File.__new__(File)
    file._name, file._content, file._error = name, content, error  # noqa: SLF001
    return file


def _state(file: File) -> Content | str:
    """Its content, or why it has none."""
    return file._content or file._error or ""  # noqa: SLF001


@contextmanager
def reading(file: File) -> Iterator[Content]:
    """Give the file's content. Raises Unfit, with the file's name in it, if the file cannot be used."""
    if isinstance(content := _state(file), str):
        raise Unfit(content)
    try:
        yield content
    except Unfit as error:
        raise Unfit(f'the file "{shorten(printable(file.name))}" {error}') from None


@contextmanager
def _for_users(file: File) -> Iterator[Content]:
    try:
        with reading(file) as content:
            yield content
    except Unfit as error:
        raise UsageError(f"{error}.") from None


def facts(file: File) -> FileFacts:
    with reading(file) as content:
        return content.facts


def text_layer(file: File) -> str:
    """Return all the text that can be read, whether or not some pages are scans."""
    with _for_users(file) as content:
        return "\n\f".join(page.text for page in content.pages())


def lack_of_text(file: File) -> str:
    """Say where the file has no text, for a message."""
    scans = file.scanned_pages
    listed = f"page{'s' * (len(scans) > 1)} {shorten(', '.join(map(str, scans)), 60)}"
    where = f" on {listed} of {file.pages}" if 0 < len(scans) < file.pages else ""
    return f'"{shorten(printable(file.name))}" has no text layer{where}'


def field(file: File, name: str) -> Any:
    """One of TEMPLATE_FIELDS. The text is null if a page is scanned, so that no prompt goes out without that page."""
    try:
        return None if name == "text" and file.scanned_pages else getattr(file, name) or None
    except UsageError as error:
        raise Unfit(str(error).removesuffix(".")) from None


def identity(file: File) -> str:
    return content if isinstance(content := _state(file), str) else content.facts.sha256


def label(file: File) -> str:
    """What stands for it in text. It differs whenever the content does."""
    return f"[file {file.name} {identity(file)[:12]}]"


def summary(file: File) -> str:
    if isinstance(content := _state(file), str):
        return f"unusable: {content}"
    known = content.facts
    extent = {"pdf": count(known.pages, "page"), "image": f"{known.width} × {known.height} pixels"}
    return f"{extent.get(known.format.kind, count(known.size, 'byte'))}, {known.sha256[:12]}"


def reference(file: File) -> dict[str, Any]:
    """All but the bytes, as JSON."""
    known = {
        name: value for name, value in facts(file)._asdict().items() if value != FileFacts._field_defaults.get(name)
    }
    return {"name": file.name} | known


def is_reference(value: Any) -> bool:
    """Whether this is what stands under FILE_KEY. Other uses of that key are the user's own."""
    return isinstance(value, dict) and "sha256" in value and "media_type" in value


def referred_to(given: dict[str, Any]) -> File:
    """A file whose bytes have no place yet. Raises Unfit."""
    with suppress(TypeError, KeyError):
        known = FileFacts(**{name: value for name, value in given.items() if name != "name"})
        is_hash = re.fullmatch("[0-9a-f]{64}", known.sha256)  # It becomes part of a path.
        are_counts = all(type(n) is int and n >= 0 for n in (known.size, known.pages, known.width, known.height))
        if is_hash and are_counts and known.media_type in FORMATS and isinstance(given["name"], str):
            return _made(given["name"], Content(known))
    raise Unfit(f'a "{FILE_KEY}" is damaged')
