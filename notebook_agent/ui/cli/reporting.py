"""How `test` and `eval` hand over a report: as text, JSON, JUnit XML and an exit code."""

from __future__ import annotations

import json
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from notebook_agent.api.internals import raise_unless_ok, results_of, verdicts_of
from notebook_agent.api.report import Report
from notebook_agent.base import files, limits
from notebook_agent.base.values import dumps
from notebook_agent.errors import UsageError
from notebook_agent.suite.reports import reports
from notebook_agent.ui.cli.invocation import Exit, Invocation


def print_json(value: Any) -> None:
    print(json.dumps(json.loads(dumps(value)), indent=2), flush=True)


def prints_kept_out_of_json(call: Invocation) -> AbstractContextManager[object]:
    """With --json, send prints to stderr, since the project's own code may print."""
    return redirect_stdout(sys.stderr) if call.options.json else nullcontext()


def refuse_bad_junit(call: Invocation) -> None:
    junit = call.options.junit
    if junit is not None and not junit.lower().endswith(".xml") and not _is_spare(Path(junit)):
        raise UsageError(
            f'--junit would write to "{junit}", which does not look like a report.',
            next_step="Name a file that ends in .xml.",
        )


def _is_spare(path: Path) -> bool:
    if not path.exists():
        return bool(path.suffix)
    return files.read_bytes(path, str(path), limits.JSON_BYTES).startswith(b"<?xml")


def finish(call: Invocation, report: Report, text: str | None) -> Any:
    given = call.options
    if given.junit:
        files.write_atomically(Path(given.junit), reports.as_junit(verdicts_of(report)), given.junit)
    if given.json:
        print_json({"ok": report.ok, "results": results_of(report)})
    elif text is not None:
        print(text, flush=True)
    if not call.is_magic:
        raise Exit(0 if report.ok else 1)
    raise_unless_ok(report)
    return None if given.json else call.show(report)
