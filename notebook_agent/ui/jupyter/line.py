"""Splits a magic's line into words. IPython's own expansion would turn $80-$120 into 80-120."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from notebook_agent.api.chat import Chat, Proposal
from notebook_agent.api.run import Request, Run
from notebook_agent.errors import UsageError

_WORD = re.compile(r"""(--[\w-]+=)?(?:"((?:\\"|[^"])*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")
_VARIABLE = re.compile(r"\{([^\W\d]\w*)\}|\$([^\W\d]\w*)")


def _as_word(name: str, value: Any) -> str:
    if isinstance(value, Run | Request | Chat | Proposal):
        return value.id
    # A dict or a frame would not survive as text, so the command looks it up by its name.
    return name if isinstance(value, Mapping | list) or hasattr(value, "to_dict") else str(value)


def split(line: str, namespace: Mapping[str, Any]) -> list[str]:
    """Split a magic's line into words.

    A bare word that is `{name}` or `$name` becomes that variable's text. A lone `#` starts a comment.
    A backslash is kept, as a Windows path needs, unless it escapes a double quote inside double quotes.
    """
    words: list[str] = []
    for match in _WORD.finditer(line):
        flag, double, single, bare = match[1] or "", match[2], match[3], match[4]
        if bare is None:
            words.append(flag + (single if double is None else double.replace('\\"', '"')))
        elif not flag and re.match(r"#(?!\d)", bare):
            break
        elif variable := _VARIABLE.fullmatch(bare):
            if (name := variable[1] or variable[2]) not in namespace:
                raise UsageError(
                    f"{bare} names no variable.", next_step=f"Define {name} first, or put the word in quotes."
                )
            words.append(flag + _as_word(name, namespace[name]))
        else:
            words.append(flag + bare)
    return words
