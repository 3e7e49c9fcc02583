"""Opens the card, the queue and the chat in a real kernel. The release check runs it in a project from `init`."""

import os

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
SETUP = """%load_ext notebook_agent
import notebook_agent as na
project = na.load()
project.define(agents=[{"name": "helper", "system": "Be brief."}])
project.define(pipelines=[{"name": "check", "steps": [{"name": "review", "type": "approval"}]}])"""
SCREENS = {
    "card": "project.pipeline('tickets').run()",
    "queue": "project.pipeline('check').map([{'id': 1}]).review()",
    "chat": "project.agent('helper').chat()",
}


def main() -> None:
    os.environ["NOTEBOOK_AGENT_INTERACTIVE"] = "1"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (SETUP, *SCREENS.values())])
    NotebookClient(notebook, kernel_name="python3").execute()
    for name, cell in zip(SCREENS, notebook.cells[1:], strict=True):
        if not any(WIDGET in output.get("data", {}) for output in cell.outputs):
            raise SystemExit(f"the {name} did not open as a widget: {cell.outputs}")
        print(f"the {name} opened")


if __name__ == "__main__":
    main()
