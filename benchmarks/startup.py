"""What a user waits for at first: the cold command, and the first cells of a fresh kernel."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from jupyter_client.manager import start_new_kernel

ROUNDS = 9


def main() -> None:
    samples: dict[str, list[float]] = defaultdict(list)

    def timed(name: str, work: Callable[[], object]) -> None:
        started = time.perf_counter()
        work()
        samples[name].append((time.perf_counter() - started) * 1000)

    with tempfile.TemporaryDirectory() as folder:

        def python(*words: str) -> None:
            subprocess.run([sys.executable, *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)

        python("-m", "notebook_agent", "init")
        Path(folder, "full").mkdir()
        skill = {"name": "triage", "prompt": "{{text}}", "output_schema": {"anyOf": [{"type": "object"}]}}
        Path(folder, "full/triage.yaml").write_text(json.dumps(skill))
        Path(folder, "fixtures/tickets/_contract.json").unlink()
        full = "--skills", "full"
        for _ in range(ROUNDS):
            for code in ("pass", "import jsonschema", "import notebook_agent"):
                timed(f'python -c "{code}"', partial(python, "-c", code))
            timed("notebook-agent test", partial(python, "-m", "notebook_agent", "test"))
            timed(
                "notebook-agent test, with a full JSON Schema", partial(python, "-m", "notebook_agent", "test", *full)
            )
            manager, client = start_new_kernel(cwd=folder, stderr=subprocess.DEVNULL)
            for cell in ("%load_ext notebook_agent", "%pipeline test"):
                timed(cell, partial(client.execute_interactive, cell, output_hook=_no_error))
            client.stop_channels()
            manager.shutdown_kernel(now=True)
    for name, values in samples.items():
        print(f"| `{name}` | {statistics.median(values):,.0f} ms |")


def _no_error(message: dict[str, object]) -> None:
    assert message["msg_type"] != "error", message


if __name__ == "__main__":
    main()
