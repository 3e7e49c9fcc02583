"""Maps a CSV's `text` column with a 3,000-token shared prompt, against a loopback server that bills as documented.

python benchmarks/bill.py TABLE.csv

The server lets every call of a batch read the cache. The real service promises that only as a best effort.
"""

import math
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import notebook_agent as na

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.billing import CHARACTERS_PER_TOKEN, MINUTE
from support.model_server import ModelServer, prompt_of, says

SHARED_TOKENS = 3000
EXAMPLES = "".join(f"Example {n}: a question about payment {n} has the intent topic_{n % 77}.\n" for n in range(400))
SHARED = EXAMPLES[: SHARED_TOKENS * CHARACTERS_PER_TOKEN - 1] + "\n"
SKILL = {"name": "intent", "prompt": SHARED + "{{text}}", "output_schema": {"echo": {"type": "string"}}}


class Bill(NamedTuple):
    reported: float
    billed: float

    @property
    def agrees(self) -> bool:
        return math.isclose(self.reported, self.billed, rel_tol=1e-9)


def bill(server: ModelServer, table: pd.DataFrame, *, cache: bool, deferred: bool) -> Bill:
    """Every row must get its own answer, and be paid for once."""
    billing = server.start_billing()
    server.otherwise = lambda request: says({"echo": prompt_of(request).removeprefix(SHARED)})
    with tempfile.TemporaryDirectory() as root:
        Path(root, "config.yaml").write_text(f"models: {{m: {{model: claude-sonnet-5-5, cache: {cache}}}}}")
        project = na.load(root)
        project.define(skills=[SKILL])
        batch = project.skill("intent").map(table, live=True, deferred=deferred)
        if deferred:
            billing.pass_time(30 * MINUTE)
            server.batches.end()
            batch.resume()
        frame = batch.frame
    assert frame["ai_output.echo"].tolist() == table["text"].tolist() and len(billing.charges) == len(table)
    return Bill(float(frame["cost"].sum()), billing.total)


def bills(server: ModelServer, table: pd.DataFrame) -> dict[str, Bill]:
    return {
        "plain": bill(server, table, cache=False, deferred=False),
        "cached": bill(server, table, cache=True, deferred=False),
        "cached and deferred": bill(server, table, cache=True, deferred=True),
    }


def main() -> None:
    table, server = pd.read_csv(sys.argv[1]), ModelServer()
    os.environ.update(server.environment())
    found = bills(server, table)
    print(f"{len(table):,} rows that share {SHARED_TOKENS:,} tokens, on claude-sonnet-5-5")
    for name, each in found.items():
        share, verdict = each.billed / found["plain"].billed, "equals" if each.agrees else "DIFFERS FROM"
        print(f"{name}: ${each.reported:.4f}, {share:.1%} of plain; {verdict} the server's bill of ${each.billed:.4f}")
    sys.exit(not all(each.agrees for each in found.values()))


if __name__ == "__main__":
    main()
