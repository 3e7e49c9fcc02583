"""Test verdicts as an HTML table and as JUnit XML."""

from __future__ import annotations

from notebook_agent.base.wording import count, printable
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.suite.replay.verdict import Verdict
from notebook_agent.suite.reports import causes, transcript
from notebook_agent.views import html

_MOST_LISTED = 50


def as_html(verdicts: list[Verdict], program: str) -> str:
    failed, total = sum(not verdict.ok for verdict in verdicts), count(len(verdicts), "case")
    heading = html.heading(f"{failed} of {total} failed" if failed else f"{total} passed")
    body = _by_cause(verdicts) if failed > 1 or len(verdicts) > _MOST_LISTED else _by_case(verdicts)
    notes = [f"{verdict.label}: {note}." for verdict in verdicts for note in verdict.notes]
    return html.page(heading, body, *map(html.note, [*causes.next_steps(verdicts, program), *notes]))


def _by_case(verdicts: list[Verdict]) -> object:
    rows = []
    for verdict in verdicts:
        route = " → ".join(verdict.state.route()) if verdict.state and isinstance(verdict.subject, Pipeline) else ""
        notes = [html.note(error, "bad") for error in verdict.errors] + [html.note(w, "warn") for w in verdict.warnings]
        result = html.badge("passed" if verdict.ok else "failed")
        rows.append((result, verdict.name, verdict.case, verdict.outcome or "", html.tag("div", route, *notes)))
    has_routes = any(isinstance(verdict.subject, Pipeline) for verdict in verdicts)
    return html.table(("result", "name", "case", "outcome", "route" if has_routes else ""), rows)


def _by_cause(verdicts: list[Verdict]) -> object:
    rows = []
    for name in dict.fromkeys(verdict.name for verdict in verdicts):
        own = [verdict for verdict in verdicts if verdict.name == name]
        for tone, found in (("bad", causes.of_failures(own)), ("warn", causes.of_warnings(own))):
            for cause in found:
                case = cause.verdicts[0].case
                if len(cause.verdicts) == 1:
                    rows.append((name, case, html.note(str(cause.example), tone)))
                else:
                    example = html.note(f"For example {case}: {cause.example}")
                    rows.append((name, cause.tally(), html.tag("div", html.note(cause.topic, tone), example)))
    return html.table(("name", "cases", "cause"), rows) if rows else ""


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
