import httpx2
import IPython
import pytest
from jupyter_client.manager import start_new_kernel

import notebook_agent as na
from notebook_agent.ui.jupyter.line import split


class Kernel:
    def __init__(self, client):
        self.client = client

    def run(self, code):
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(
                content.get("text")
                or content.get("data", {}).get("text/plain")
                or "\n".join(content.get("traceback", []))
            )

        self.client.execute_interactive(code, output_hook=keep, allow_stdin=False, stop_on_error=False, timeout=120)
        return "".join(shown)

    def complete(self, code):
        reply = self.client.complete(code, reply=True, timeout=120)["content"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]


@pytest.fixture
def kernel(tickets):
    manager, client = start_new_kernel(cwd=str(tickets.path))
    made = Kernel(client)
    made.run("%load_ext notebook_agent\nimport notebook_agent as na")
    yield made
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("adjust offer $80-$120 {{x}} it's #42  # a comment", ["adjust", "offer", "$80-$120", "{{x}}", "it's", "#42"]),
        ("run {name} --key=$name '$name' --data {ticket}", ["run", "a b", "--key=a b", "$name", "--data", "ticket"]),
        (
            """run --data '{"a": 1}' --key "x \\" y" C:\\new""",
            ["run", "--data", '{"a": 1}', "--key", 'x " y', "C:\\new"],
        ),
        (r'map \\host\c$\a.csv "\\host\my files\a.csv"', ["map", r"\\host\c$\a.csv", r"\\host\my files\a.csv"]),
        (r"""init "C:\my desk\" --out="D:\a b\" 'E:\\c'""", ["init", "C:\\my desk\\", "--out=D:\\a b\\", r"E:\\c"]),
    ],
)
def test_a_line_is_split_and_only_whole_words_are_filled_in(line, words):
    assert split(line, {"name": "a b", "ticket": {}}) == words


def test_an_undefined_variable_is_an_error():
    with pytest.raises(na.UsageError, match="names no variable"):
        split("test {nmae}", {})


def test_loading_and_testing_import_nothing_heavy(kernel):
    loaded = "import sys; print({'pandas', 'jsonschema', 'anthropic', 'pydantic', 'ipywidgets'} & {*sys.modules})"
    assert kernel.run(loaded) == "set()\n"
    assert kernel.run("%pipeline test").count("[test] OK") == 1
    assert kernel.run(loaded) == "{'jsonschema'}\n"


def test_help_and_completion(kernel):
    assert "mutate" in kernel.run("%pipeline help") and "--junit" in kernel.run("%pipeline test --help")
    kernel.run("%pipeline start tickets\norder = {}")
    for typed, rest in [
        ("te", "st"),
        ("test ti", "ckets"),
        ("test --rej", "ect"),
        ("test tickets --scenario not-", "urgent"),
        ("step re", "view"),
        ("approve ", "review"),
        ("run tickets --data or", "der"),
    ]:
        offered, wanted = kernel.complete(f"r = %pipeline {typed}"), f"r = %pipeline {typed}{rest}"
        assert offered == [wanted] if IPython.version_info[0] > 7 else wanted in offered  # 7 adds Python's names.


def test_a_mistake_is_one_short_message(kernel):
    for cell, message in [
        ("%%skill s\nprompt: a\noutput_shema: {}", 'ProjectError: cell s:3: skill "s": unknown key "output_shema"'),
        ("%skill s", "UsageError: start the cell with %%skill NAME"),
        ("%%pipeline test\nprint(1)", "UsageError: this command takes no cell body"),
        ("%pipeline step triage", "UsageError: there is no current run"),
        ("%pipeline run tickets --data nothing", 'UsageError: --data: "nothing" is not a variable'),
        ("%%pipeline fixture tickets ../x\n{}", 'UsageError: "tickets" has no step "../x"'),
        ("%%pipeline fixture tickets triage\nanother", "ProjectError: this would replace what is recorded"),
    ]:
        assert kernel.run(cell).startswith(message)


def test_cells_shadow_files_and_export_keeps_the_rest_of_the_config(kernel, tickets):
    tickets.edit("config.yaml", "modules:", "# Mine.\nmodules:")
    tickets.write("config.yaml", tickets.read("config.yaml") + "\n# The end.\nbudgets: {per_day_tokens: 9}\n")
    skill = '%%skill triage\nprompt: |\n  Reply as {"a": 1} for $80-$120\n  {{text}}\n'
    skill += 'output_schema: {urgency: {enum: [1, 5, "1e3", no]}}'
    assert "shadows the one in skills/triage.yaml" in kernel.run(skill)
    kernel.run("@na.action\ndef mine(): return lost")
    kernel.run("%%pipeline define extra\nsteps: [{name: a, type: deterministic, action: mine}]")
    assert "the action mine uses lost, which is not defined" in kernel.run("%pipeline export")
    kernel.run("%%pipeline define extra\nsteps: [{name: a, type: deterministic}]")
    assert "--overwrite" in kernel.run("%pipeline export")
    assert "extra" not in tickets.read("config.yaml")
    kernel.run("%pipeline export --overwrite")
    kernel.run("%%pipeline define extra\nsteps: [{name: b, type: deterministic}]")
    kernel.run("%%agent helper\ntools: []")
    kernel.run("%pipeline export --overwrite")
    assert tickets.read("config.yaml").count("#") == 2
    assert [line.split()[1:3] for line in tickets.cli("list").output.splitlines()][:3] == [
        ["tickets", "triage"],
        ["extra", "b"],
        ["helper"],
    ]
    assert 'Reply as {"a": 1} for $80-$120' in tickets.cli("test tickets").output


def test_the_other_commands_work_as_magics(kernel, tickets):
    kernel.run(
        "import pandas as pd\nticket = " + tickets.read("fixtures/tickets/_input.json") + "df = pd.DataFrame([ticket])"
    )
    kernel.run("run = %pipeline run tickets --data ticket\nfix = {'urgency': 3}")
    assert "tickets: completed" in kernel.run("%pipeline approve review --edit fix")
    assert kernel.run("trace = %pipeline trace\nprint(trace['output'][1]['urgency'])") == "3\n"
    kernel.run("%pipeline start tickets\n%pipeline resume")
    assert "was skipped: is $80-$120 fair?" in kernel.run("%%pipeline skip\nis $80-$120 fair?")
    assert kernel.run("runs = %pipeline runs\nprint(*runs['status'])") == "completed skipped\n"
    tickets.write(
        "fixtures/triage/rows.jsonl",
        {
            "input": tickets.json("fixtures/tickets/_input.json"),
            "fixtures": {"triage": tickets.json("fixtures/tickets/triage.json")},
        },
    )
    assert "1 row, 1 completed" in kernel.run("batch = %pipeline map triage df")
    assert "Estimate for 1 row" in kernel.run("%pipeline map triage df --estimate")
    assert "[validate] OK" in kernel.run("%pipeline validate")
    kernel.run("%%agent helper\ntools: []")
    url = kernel.run("%pipeline serve --port 0").split()[5]
    assert httpx2.post(f"{url}/agent/chat", trust_env=False).status_code == 401
