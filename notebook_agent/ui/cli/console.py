"""The `notebook-agent` command, and its exit codes."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Sequence

from notebook_agent.base.wording import printable
from notebook_agent.errors import ApprovalPending, Error, UsageError
from notebook_agent.ui.cli.invocation import Exit, invoke

FAILED, MISUSE, WAITING, INTERRUPTED = 1, 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if words == ["--version"]:
        from importlib.metadata import version

        print("notebook-agent", version("notebook_agent"))
        return 0
    try:
        invoke(words, is_magic=False)
    except Exit as leaving:
        return leaving.code
    except Error as error:
        print(printable(f"notebook-agent: {error}"), file=sys.stderr)
        return MISUSE if isinstance(error, UsageError) else WAITING if isinstance(error, ApprovalPending) else FAILED
    except KeyboardInterrupt as interrupt:
        print(printable(f"notebook-agent: interrupted. {interrupt}".rstrip()), file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # The reader has gone, as after `| head`. Python would complain again while it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return 0
