"""draftcat's settings load for a dry run. `validate` lists them, and those that restrict refuse a live run."""

import pytest

import notebook_agent as na

PIPELINE, GATE, TOP = "  - name: tickets\n", "type: approval", "pipelines:"


@pytest.mark.parametrize(
    ("old", "new", "settings"),
    [
        (PIPELINE, "    timezone: UTC\n    catch_up: true\n", ["timezone", "catch_up"]),
        (PIPELINE, "    schedule: 1h\n    pause_after_failures: 4\n", ["schedule", "pause_after_failures"]),
        (GATE, ", escalate_after: 15m, escalate_to: [42], risk: low", ["escalate_after", "escalate_to", "risk"]),
        (TOP, "provider: {usage_accounting: false, max_retries: 5}\n", ["usage_accounting", "max_retries"]),
        (TOP, "budgets: {alert_at: [0.7], reserve_max_cost: true}\n", ["alert_at", "reserve_max_cost"]),
        (TOP, "timeouts: {shutdown_grace: 0s}\n", ["shutdown_grace"]),
        (TOP, "approval_policy: {auto_approve: [{risk: low}]}\nrelay: {}\n", ["approval_policy", "relay"]),
    ],
)
def test_a_setting_with_no_effect_loads_and_is_listed(folder, old, new, settings):
    write(folder).edit("config.yaml", old, new + old if old == TOP else old + new)
    assert folder.cli("test --strict").code == 0
    code, output = folder.cli("validate --strict")
    assert code == 0 and all(f'note: "{setting}" has no effect here.' in output for setting in settings)
    assert folder.load().pipeline("tickets").run({}, live=True).status == "waiting"


@pytest.mark.parametrize("setting", ["input_schema: {text: {type: string}}", "budget: {per_day_cost: 2}"])
def test_a_setting_that_restricts_dry_runs_and_refuses_a_live_run(folder, setting):
    write(folder).edit("config.yaml", PIPELINE, f"{PIPELINE}    {setting}\n")
    name = setting.partition(":")[0]
    assert folder.cli("test --strict").code == 0
    assert f'config.yaml:3: note: "{name}" is not enforced' in folder.cli("validate").output
    with pytest.raises(na.ProjectError, match=f'config.yaml:3: .*"{name}" would not be enforced. Remove it'):
        folder.load().pipeline("tickets").run({}, live=True)


def test_a_misspelt_setting_is_still_an_error(folder):
    write(folder).edit("config.yaml", PIPELINE, f"{PIPELINE}    input_shema: {{}}\n")
    with pytest.raises(na.ProjectError, match='unknown key "input_shema"'):
        folder.load()


def write(folder):
    folder.write("fixtures/tickets/review.json", {"action": "approve"})
    return folder.write("config.yaml", f"{TOP}\n{PIPELINE}    steps:\n      - {{name: review, {GATE}, draft: Hi}}\n")
