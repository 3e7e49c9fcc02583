import subprocess

import pytest

FAULTS = {
    "a missing fixture": lambda folder: folder.remove("fixtures/tickets/triage.json"),
    "a reply that breaks its schema": lambda folder: folder.edit("fixtures/tickets/triage.json", "5", "9"),
    "a wrong argument": lambda folder: folder.edit(
        "tickets.ipynb", "%pipeline test tickets", "%pipeline test tickets --rejct"
    ),
}


def verdicts(folder):
    name = "tickets.ipynb"
    return [folder.papermill(name=name).code, folder.nbval(name=name).code, folder.nbval("--nbval-lax", name).code]


def test_the_notebook_of_init_stays_green_when_its_prompt_is_reworded(folder):
    folder.cli("init")
    folder.edit("skills/triage.yaml", "Rate this ticket's urgency", "Say how pressing this is")
    assert verdicts(folder) == [0, 0, 0]


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_papermill_and_both_modes_of_nbval_go_red(folder, fault):
    folder.cli("init")
    fault(folder)
    assert verdicts(folder) == [1, 1, 1]


def test_refresh_readies_a_notebook_for_strict_nbval_and_leaves_a_failing_one_alone(tickets, monkeypatch):
    tickets.notebook("%load_ext notebook_agent", "run = %pipeline run tickets --live", "", "run.result")
    stale = tickets.json("work.ipynb")
    stale["cells"][2]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": "old"}]
    tickets.write("work.ipynb", stale)
    assert tickets.cli("refresh work.ipynb").code == 0
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    assert tickets.nbval().code == 0
    before = tickets.read("work.ipynb")
    assert "widget" not in before and str(tickets.path) not in before
    tickets.remove("fixtures/tickets/triage.json")
    assert "cell 2 failed: RunFailed" in tickets.cli("refresh work.ipynb").output
    assert tickets.read("work.ipynb") == before


def test_a_papermill_parameter_of_false_is_never_live(example, server):
    ran = example.papermill(
        "-p", "live", "false", "-p", "name", "support", "-p", "scenario", "adjusted", name="parameterised.ipynb"
    )
    assert (ran.code, server.requests, "A second parcel" in example.read("out.ipynb")) == (0, [], True)


def test_the_workflow_of_init_passes_has_no_secret_and_init_replaces_nothing(folder):
    folder.cli("init")
    workflow, before = folder.read(".github/workflows/pipelines.yml"), folder.contents()
    lines = [line.partition("run: ")[2] for line in workflow.splitlines() if "notebook-agent " in line]

    def codes():
        return [
            subprocess.run(["bash", "-ec", line], cwd=folder.path, capture_output=True).returncode for line in lines
        ]

    assert codes() == [0, 0, 0, 0]
    (folder.path / "evals/unscored").mkdir(parents=True)
    assert codes() == [0, 0, 0, 1]
    assert "secrets" not in workflow
    assert (folder.cli("init").code, folder.contents()) == (1, before)
