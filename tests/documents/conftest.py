import pytest
from support.documents import pdf

import notebook_agent as na


@pytest.fixture
def invoice(folder):
    """Writes a PDF into the project, and gives its File."""

    def make(text="Total 15.50", name="invoice.pdf"):
        return na.File(folder.write(f"in/{name}", pdf(text)).path / "in" / name)

    return make


@pytest.fixture
def work(folder):
    """Loads the project anew, with a pipeline of these steps and an agent that has these tools."""

    def load(*steps, functions=(), tools=(), **config):
        project = folder.write("config.yaml", {"pipelines": []} | config).load()
        agents = [{"name": "clerk", "tools": [tool.__name__ for tool in tools]}]
        pipelines = [{"name": "work", "steps": list(steps)}] if steps else []
        project.define(pipelines=pipelines, agents=agents, functions=[*functions, *tools])
        return project.pipeline("work") if steps else project.agent("clerk")

    return load
