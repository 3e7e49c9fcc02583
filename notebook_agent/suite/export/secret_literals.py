"""Finds what looks like a password or a key in source code that is about to be written to a file."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from notebook_agent.base import secrets

_SHAPES = re.compile(
    r"\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|whsec_|AIza)(?=[\w-]*[\dA-Z])[\w-]{12,}"
    r"|\bA[KS]IA[A-Z\d]{16}|\beyJ[\w-]{8,}\.[\w-]{8,}|-----BEGIN [A-Z ]*PRIVATE KEY|hooks\.slack\.com/services/\w"
    r"|://[^\s/:@]*:[^\s/@{}]+@|\b(?:Bearer|Basic) (?=\S*[\d=])[\w.+/=-]{8,}"
)
_IN_TEXT = re.compile(r"(?i)\b(?:password|pwd|secret|(?:access_)?token|api_?key)=[^\s&;{}%<]{4,}")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z\d+=]{32,}")
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|(?:api|access|private|secret|signing)_?key"
    r"|(?:^|_)(?:pwd|token|auth|authorization|credentials?)|_pass)s?(?:_?\d+)?$"
)
_KEY_NAME = re.compile(r"key|token|secret|passw")
_KEY_VALUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=.-]{16,}")


def find(text: str) -> str | None:
    """Where in this code a secret stands, in words that do not give it away."""
    tree = ast.parse(text)
    for name, value in _named_values(tree):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()
        for literal in _texts(value):
            is_named = _SECRET_NAME.search(words) and re.search(r"\w", literal) and literal not in ("Bearer ", "Basic ")
            if is_named or (_KEY_NAME.search(words) and _KEY_VALUE.fullmatch(literal)):
                return f"the value of {name}"
    known = secrets.in_environment()
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            literal = node.value if isinstance(node.value, str) else node.value.decode("latin-1")
            is_known = len(literal) >= 8 and secrets.found_in(literal, known)
            if is_known or _SHAPES.search(literal) or _IN_TEXT.search(literal) or _RANDOM.fullmatch(literal):
                return f"the text on its line {node.lineno}"
    for number, line in enumerate(text.splitlines(), 1):
        if _SHAPES.search(comment := line.partition("#")[2]) or secrets.found_in(comment, known):
            return f"the comment on its line {number}"
    return None


def _named_values(tree: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets, value=value):
                yield from ((_last_name(target), value) for target in targets)
            case ast.AnnAssign(target=target) | ast.Compare(left=target, ops=[ast.Eq() | ast.NotEq()]):
                yield _last_name(target), node.value if isinstance(node, ast.AnnAssign) else node.comparators[0]
            case ast.keyword(arg=str(name), value=value):
                yield name, value
            case ast.Dict(keys=keys, values=values):
                yield from ((_last_name(key), each) for key, each in zip(keys, values, strict=True))
            case ast.arguments():
                listed = [*node.posonlyargs, *node.args][::-1]
                yield from zip((each.arg for each in listed), node.defaults[::-1], strict=False)
                yield from zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
            case ast.Call(func=ast.Attribute(attr="get" | "getenv" | "setdefault"), args=[key, default]):
                yield _last_name(key), default


def _last_name(node: ast.expr | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
        case ast.Constant(value=str(name)) if re.fullmatch(r"[A-Za-z_ -]{1,40}", name):
            return name
        case ast.Subscript(slice=key):
            return _last_name(key)
    return ""


def _texts(node: ast.expr | None) -> Iterator[str]:
    """The literal text that the value is made of. The name in `os.getenv("TOKEN")` is none of it."""
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.Constant(value=bytes(raw)):
            yield raw.decode("latin-1")
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
            for part in parts:
                yield from _texts(part)
        case ast.BinOp(left=left, right=right, op=ast.Add()):
            yield from (*_texts(left), *_texts(right))
        case ast.Call(func=ast.Attribute(attr="get" | "getenv"), args=[_, default]):
            yield from _texts(default)
        case ast.Call(func=ast.Name(id="SecretStr" | "Field"), args=[first, *_]):
            yield from _texts(first)
