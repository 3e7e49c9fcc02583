"""The acceptance cases, against the installed command."""

import pytest
from support.acceptance import agents, drift, pipelines, routing
from support.acceptance.case import judge

GROUPS = {"pipelines": pipelines, "routing": routing, "agents": agents, "drift": drift}
CASES = [pytest.param(case, id=f"{name}: {case.name}") for name, group in GROUPS.items() for case in group.CASES]


@pytest.mark.parametrize("case", CASES)
def test_case(case):
    wrong, output = judge(case, ["notebook-agent"])
    assert wrong == [], output
