"""Fuzzes our parsers with atheris. Each must give a result or a message of ours, and nothing else.

python scripts/fuzz.py [TARGET [SECONDS]]
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import atheris
import pandas

with atheris.instrument_imports(include=["notebook_agent"]):
    from notebook_agent.base import files, jsondoc, values, yamldoc
    from notebook_agent.base.faults import Unfit
    from notebook_agent.definitions.expressions import condition, template
    from notebook_agent.definitions.project import fields, parse
    from notebook_agent.definitions.schemas import reply_json
    from notebook_agent.definitions.steps import ActionStep, AiStep, GateStep
    from notebook_agent.errors import Error, Place
    from notebook_agent.runtime.offline import entries, golden
    from notebook_agent.tables.files import table_files
    from notebook_agent.ui.cli import parser
    from notebook_agent.ui.jupyter import line

ROOT, PLACE = Path(__file__).parent.parent, Place("fuzz")
SCOPE = {"a": {"b": [1, "x", None]}, "n": 3, "s": "text", "t": True}


def definitions(text: str) -> None:
    top = fields.Fields(yamldoc.load(text, "fuzz"), "", PLACE)
    if "prompt" in top.given:
        if schema := parse.skill(top.given, PLACE).schema:
            schema.faults(SCOPE), schema.behaviour()
        return
    parse.settings(top)
    for kind, read in (("pipelines", parse.pipeline), ("agents", parse.agent)):
        for item in top.items(kind):
            read(item, PLACE)


def fixture(text: str) -> None:
    value = jsondoc.load(text, "fuzz")
    for kind in (AiStep, GateStep, ActionStep):
        with suppress(Error):
            entries.for_step(kind(name="s", place=PLACE), value, "fuzz")
    with suppress(Error):
        entries.expectation(value, "fuzz")
    golden.parse(value, "fuzz")


def magic(text: str) -> None:
    with suppress(parser.Help):
        parser.parse("%pipeline", line.split(text, SCOPE), parser.MAGIC_COMMANDS)


FULL_SCHEMA = """
name: s
prompt: p
output_schema: {type: object, $defs: {x: {type: array}}, properties: {s: {pattern: a+}, a: {$ref: '#/$defs/x'}}}
"""
FRAME = values.dumps(values.clean(pandas.DataFrame({"a": [1], "b": pandas.Categorical(["x"])})))
TEMPLATE = "{{#a.b}}{{.}}{{/a.b}} {{^t}}\n{{{s}}}{{/t}}{{! c }}"
CONDITION = "not a.b[0] + n % 2 >= len(s) or s.lower() in ['x']"
TABLES = ['sep=;\na;b\n1;"x\n"\n', "Title\na,b,\n1.5,true,\n"]
TARGETS: dict[str, tuple[Callable[[str], object], list[str]]] = {
    "yaml": (definitions, [FULL_SCHEMA, *(path.read_text() for path in ROOT.glob("notebooks/**/*.yaml"))]),
    "fixture": (fixture, [FRAME, *(path.read_text() for path in ROOT.glob("fixtures/**/*.json"))]),
    "reply": (reply_json.extract, ['Here: ```json\n{"a": [1, "\\"}"]}\n``` [1]']),
    "template": (lambda text: template.Template(text).render(SCOPE), [TEMPLATE]),
    "condition": (lambda text: condition.Condition(text).holds(SCOPE), [CONDITION]),
    "csv": (lambda text: table_files.parse_csv(text, "fuzz", table_files.Flags()), TABLES),
    "magic": (magic, ["run {s} --live $t --data '{\"a\": 1}' --key=\"k\" # c", "map a b --concurrency 3", "help test"]),
}  # fmt: skip


def fuzz(name: str, seconds: str) -> None:
    target, seeds = TARGETS[name]

    def one(raw: bytes) -> None:
        with suppress(Error, Unfit):
            target(files.decode(raw, "fuzz"))

    corpus = tempfile.mkdtemp()
    for n, seed in enumerate(seeds):
        Path(corpus, str(n)).write_text(seed)
    atheris.RunSetup(
        [sys.argv[0], corpus, f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={corpus}/"], one
    )
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        fuzz(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "120")
    sys.exit(max(subprocess.call([sys.executable, __file__, name]) for name in TARGETS))
