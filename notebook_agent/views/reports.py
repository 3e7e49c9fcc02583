"""Test verdicts as an HTML table and as JUnit XML."""

from __future__ import annotations

from notebook_agent.base.wording import count, printable
from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.views import html, transcript


def as_html(verdicts: list[Verdict]) -> str:
    rows = []
    for verdict in verdicts:
        route = " → ".join(verdict.state.route()) if verdict.state and isinstance(verdict.subject, Pipeline) else ""
        notes = [html.note(error, "bad") for error in verdict.errors] + [html.note(w, "warn") for w in verdict.warnings]
        result = html.badge("passed" if verdict.ok else "failed")
        rows.append((result, verdict.name, verdict.case, verdict.outcome or "", html.tag("div", route, *notes)))
    failed = sum(not verdict.ok for verdict in verdicts)
    total = count(len(verdicts), "case")
    header = (
        "result",
        "name",
        "case",
        "outcome",
        "route" if any(isinstance(v.subject, Pipeline) for v in verdicts) else "",
    )
    body: object = html.table(header, rows)
    if len(rows) > 50:
        loud = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict.errors or verdict.warnings]
        body = html.table(header, loud) if loud else ""
    return html.page(html.heading(f"{failed} of {total} failed" if failed else f"{total} passed"), body)


def as_junit(verdicts: list[Verdict]) -> bytes:
    from xml.etree import ElementTree as xml

    def legal(text: str) -> str:
        return printable(text).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")

    root = xml.Element("testsuites")
    failures = str(sum(not verdict.ok for verdict in verdicts))
    suite = xml.SubElement(
        root, "testsuite", name="notebook-agent", tests=str(len(verdicts)), failures=failures, errors="0"
    )
    for verdict in verdicts:
        case = xml.SubElement(suite, "testcase", classname=legal(verdict.name), name=legal(verdict.case or "load"))
        if verdict.errors:
            failure = xml.SubElement(case, "failure", message=legal(verdict.errors[0]))
            failure.text = legal(transcript.transcript([verdict]))
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True))
