"""A batch tells of the warnings of its rows."""

import pandas as pd


def test_a_rows_label_in_its_examples_is_said_once_and_fails_only_strict(folder, server):
    step = {"name": "ask", "type": "ai", "vars": {"shots": [{}]}, "prompt": "{{#shots}}{{label}}{{/shots}}"}
    folder.write("config.yaml", {"pipelines": [{"name": "p", "steps": [step]}]})
    batch = folder.load().pipeline("p").map(pd.DataFrame({"label": ["a", "b"]}), live=True)
    said = "has no {{label}}, so the run"
    assert "Warning in 2 rows" in repr(batch) and repr(batch).count(said) == batch._repr_html_().count(said) == 1
    batch.save("rows")
    assert folder.cli("test").code == 0
    code, output = folder.cli("test --strict")
    assert code == 1 and said in output
