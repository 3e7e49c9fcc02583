import pickle
import resource

import pytest

import notebook_agent as na

FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"{text}\n  \n\n".encode(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_format_reads_the_same_however_it_was_saved(example, form):
    before = example.cli("test")
    for path in example.contents():
        if path.suffix in (".yaml", ".json", ".jsonl"):
            path.write_bytes(form(path.read_text()))
    assert example.cli("test") == before and before.code == 0


def test_litter_is_passed_over(tickets):
    for folder in ("skills", "fixtures", "fixtures/tickets"):
        for name in (
            ".DS_Store",
            "._triage.json",
            "._triage.yaml",
            "Thumbs.db",
            ".ipynb_checkpoints/x.json",
            "triage.json~",
        ):
            tickets.write(f"{folder}/{name}", b"\x00\xff")
    assert tickets.cli("test --strict").code == 0


def test_the_project_is_found_from_below_and_through_pyproject(tickets):
    tickets.write("deep/er/config.yaml", "unrelated: true")
    assert na.load(tickets.path / "deep/er").root == tickets.path
    (tickets.path / "fixtures").rename(tickets.path / "cases")
    tickets.write("pyproject.toml", '[tool.notebook-agent]\nfixtures = "cases"')
    assert na.load(tickets.path / "deep").test().ok


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("config.yaml", "when:", "wen:", 'config.yaml:11: step "send": unknown key "wen". Did you mean "when"?'),
        ("config.yaml", "when:", "When:", 'Did you mean "when"?'),
        ("config.yaml", "once:", "when:", 'config.yaml:12: duplicate key "when"'),
        ("config.yaml", '"{{ticket_id}}"', "{{ticket_id}}", "config.yaml:12: a key must be text"),
        ("config.yaml", "    steps:", "\tsteps:", "config.yaml:5: not valid YAML"),
        ("config.yaml", "name: review", "name: ../../review", "cannot be a file name"),
        ("config.yaml", "name: review", "name: Triage", "two steps are named"),
        ("config.yaml", "name: tickets", "name: golden", "reserved"),
        ("config.yaml", "ai_output.urgency >= 3", "__import__('os')", "is not allowed in a condition"),
        ("config.yaml", "ai_output.urgency", "urgency", 'has no "urgency"'),
        ("config.yaml", "modules:", "budget: {per_day_cost: 1}\nmodules:", 'Did you mean "budgets"'),
        ("config.yaml", "[actions]", "[../actions]", "not a module name"),
        ("actions.py", "def send", "deff send", "actions.py:9: SyntaxError"),
        ("skills/triage.yaml", "{{text}}", "{{#text}}", "never closed"),
        ("skills/triage.yaml", "{{text}}", "{{Customer's text}}", "which nothing supplies"),
        ("skills/triage.yaml", "reply: {type: string}", "reply: string", 'field "reply" needs a type'),
        ("skills/triage.yaml", "min: 1", "mni: 1", 'unknown key "mni"'),
        (
            "skills/triage.yaml",
            "output_schema:",
            "output_schema:\n  $ref: https://schemas.example/a.json",
            "never fetched",
        ),
    ],
)
def test_a_broken_file_gets_one_message_with_its_place(tickets, name, old, new, message):
    tickets.edit(name, old, new)
    ran = tickets.cli("test tickets")
    assert (ran.code, message in ran.output) == (1, True), ran.output


def test_yaml_is_1_2_and_a_field_may_be_called_type(folder):
    schema = "type: {enum: [yes, no, 12:30, 2026-01-31]}\n  properties: {type: string}"
    folder.write("skills/s.yml", f"name: s\nprompt: 'Reply as {{\"a\": 1}} to {{{{q}}}}'\noutput_schema:\n  {schema}")
    folder.write("fixtures/s/s.json", {"text": '```json\n{"type": "no", "properties": "```x```"}\n```'})
    run = folder.load().skill("s").run({"q": "{{q}}"})
    assert (run.result["ai_output"], run.trace["input"][0]) == (
        {"type": "no", "properties": "```x```"},
        'Reply as {"a": 1} to {{q}}',
    )


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"skills/x.yaml": ALIASES}, "200,000 values"),
        ({"skills/x.yaml": "a: " + "[" * 100_000}, "100 levels"),
        ({"skills/x.yaml": "#" * 3_000_000}, "limit of 2 MiB"),
        ({"fixtures/tickets/send.json": "[" * 1_000_000}, "100 levels"),
        ({"fixtures/tickets/triage.json": {"text": "[" * 500_000 + "]" * 500_000}}, "100 levels"),
        (
            {
                "skills/triage.yaml": {"name": "triage", "prompt": "{{#a}}" * 9 + "{{/a}}" * 9},
                "fixtures/tickets/_input.json": {"a": [1] * 99},
            },
            "2,000,000 steps",
        ),
        (
            {
                "skills/triage.yaml": {"name": "triage", "prompt": "{{a}}" * 9999},
                "fixtures/tickets/_input.json": {"a": "x" * 999_999},
            },
            "8,388,608 characters",
        ),
    ],
    ids=range(7),
)
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(tickets, files, message):
    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (400 * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    for name, content in files.items():
        tickets.write(name, content)
    process = tickets.spawn("-m", "notebook_agent", "test", preexec_fn=capped)
    output = process.communicate()[0]
    assert (process.returncode, message in output, "Traceback" in output) == (1, True, False), output[-500:]


@pytest.mark.parametrize(
    ("schema", "message"),
    [({"title": "string"}, "needs a type"), ({"required": [], "$ref": "#/required"}, "is not a schema")],
)
def test_a_schema_that_could_judge_nothing_is_refused(folder, schema, message):
    folder.write("skills/s.yaml", {"name": "s", "prompt": "p", "output_schema": schema})
    assert message in folder.write("fixtures/s/s.json", {"text": "42"}).cli("test").output


def test_an_interval_in_prose_is_not_a_cut_off_value_and_brackets_index_in_a_template(tickets):
    tickets.write("fixtures/tickets/triage.json", {"text": 'Scores lie in [1, 5). {"urgency": 2, "reply": ""}'})
    tickets.edit("skills/triage.yaml", "{{text}}", "{{mail['parts'][0]}}")
    run = tickets.load().pipeline("tickets").run({"mail": {"parts": ["first"]}})
    assert (run.data["ai_output"]["urgency"], run.trace["input"][0].split()[-1]) == (2, "first")


def test_a_name_that_differs_only_in_case_is_refused(tickets):
    with pytest.raises(na.ProjectError, match='taken by the pipeline "tickets"'):
        tickets.load().define(pipelines=[{"name": "Tickets", "steps": [{"name": "a", "type": "approval"}]}])


def test_an_error_has_its_place_cause_and_next_step_apart(tickets):
    tickets.edit("config.yaml", "when:", "wen:")
    with pytest.raises(na.ProjectError) as caught:
        tickets.load()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.place, error.cause, error.next_step) == (
        ("config.yaml", 11),
        'step "send": unknown key "wen".',
        'Did you mean "when"?',
    )
