"""What the engine does differently in an evaluation."""

from support.sorting import Sorting, messages


def test_a_write_may_lack_another_writes_result_and_a_prompt_may_not(folder, server):
    sorting = Sorting(folder, server)
    steps = [
        {"name": "open", "type": "deterministic", "action": "open_case"},
        {"name": "report", "type": "deterministic", "action": "report"},
        {"name": "sort", "type": "ai", "skill": "sort"},
    ]
    sorting.project.define(pipelines=[{"name": "cased", "steps": steps}])
    cased = sorting.project.pipeline("cased").using(prompt="{{case}} {{text}}")
    assert 'does not make the write "report". Give the rows a "case"' in sorting.evaluate(cased).frame["error"].iloc[0]
    for _ in range(2):
        assert sorting.evaluate(cased, messages().assign(case=1)).summary.loc[0, "mean"] == 0.75
    assert sorting.calls == 12
