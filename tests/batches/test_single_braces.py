"""A live map says when a column is named in single braces."""

import pytest
from support.model_server import says


@pytest.mark.parametrize(("prompt", "warns"), [("Read {doc}", True), ('Read {{doc}} as {"a": 1} or {other}', False)])
def test_a_column_in_single_braces(folder, server, capsys, prompt, warns):
    server.otherwise = lambda request: says("Done.")
    project = folder.load()
    project.define(skills=[{"name": "read", "prompt": prompt}])
    project.skill("read").map([{"doc": "An invoice"}], live=True)
    assert ("single braces" in capsys.readouterr().err) is warns
