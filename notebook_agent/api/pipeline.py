"""`Pipeline`: a pipeline of the project."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from notebook_agent.api.definition import Subject
from notebook_agent.api.run import Run, adopt
from notebook_agent.base.values import Data, Unfit, clean
from notebook_agent.errors import Overtaken, UsageError
from notebook_agent.offline.cases import scenario_for
from notebook_agent.recording import baselines
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_session import Runner, earlier_writes
from notebook_agent.runtime.run_setup import Setup

if TYPE_CHECKING:
    import pandas as pd

    from notebook_agent.api.batch import Batch
    from notebook_agent.api.estimate import Estimate


def _input(data: Any) -> Data:
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.Series):
        data = data.to_dict()
    if not isinstance(data, Mapping):
        fix = 'Use map() to run each row, or pass {"name": frame}' if hasattr(data, "columns") else "Pass a dict"
        raise UsageError(
            f"the data of a run must map names to values, but is a {type(data).__name__}.", next_step=f"{fix}."
        )
    try:
        return dict(clean(data))
    except Unfit as error:
        raise UsageError(f"in the data of the run, {error}.") from None


def _key(key: Any) -> str | None:
    if key is None:
        return None
    with suppress(Unfit):
        if isinstance(value := clean(key), str | int) and (text := str(value).strip()) and text.isprintable():
            return text
    raise UsageError(f"key must be text or a whole number, and not empty, but is {key!r}.")


class Pipeline(Subject):
    """Get one from `Project.pipeline` or `Project.skill`. It always means the definition as it is now."""

    def run(
        self,
        data: Mapping[str, Any] | None = None,
        live: bool = False,
        key: str | None = None,
        scenario: str | None = None,
    ) -> Run:
        """Run to the end, or to the first gate. With `key`, the same data and definitions reopen the same run."""
        return self._begin(data, live, key, scenario, stepped=False)

    def start(
        self,
        data: Mapping[str, Any] | None = None,
        live: bool = False,
        key: str | None = None,
        scenario: str | None = None,
    ) -> Run:
        """A run in which nothing has happened yet. Go through it with `step`."""
        return self._begin(data, live, key, scenario, stepped=True)

    def map(
        self,
        df: pd.DataFrame,
        live: bool = False,
        key: Any = None,
        concurrency: int = 8,
        executor: Any = None,
        fresh: bool = False,
        scenario: str | None = None,
    ) -> Batch:
        """One run for each row. `key` names a column of unique values. `fresh` reuses no earlier reply."""
        from notebook_agent.api.batch import Batch
        from notebook_agent.batches.mapper import Mapper

        live, fresh = environment.goes_live(live), environment.boolean(fresh, "fresh")
        mapper = Mapper(
            self._context, self.name, df, key=key, live=live, concurrency=concurrency, fresh=fresh, scenario=scenario
        )
        return Batch(mapper)._finish(mapper.start(executor))

    def estimate(self, df: pd.DataFrame) -> Estimate:
        """The tokens and the cost that `map` could take. Nothing is sent."""
        from notebook_agent.api.estimate import estimate

        return estimate(self._context, self.name, df)

    def _begin(self, data: Any, live: object, key: Any, scenario: str | None, stepped: bool) -> Run:
        context, key = self._context, _key(key)
        setup, is_live = Setup.of_definitions(context, self.name), environment.goes_live(live)
        given = None if data is None else _input(data)
        scenario = None if scenario is None else baselines.file_name(scenario, "scenario")
        if is_live:
            setup.refuse_unready()
        else:
            folder = context.suite.shelf.folder(setup.pipeline)
            scenario = scenario or (scenario_for(folder, given) if given else None)
            setup = setup.with_scenario(scenario)
            given = setup.case.input if given is None and setup.case else given
        try:
            return self._open(setup, given or {}, key, scenario, stepped)
        except Overtaken:
            if key is None:
                raise
        # Another process has just made the run of this key.
        return self._open(setup, given or {}, key, scenario, stepped)

    def _open(self, setup: Setup, data: Data, key: str | None, scenario: str | None, stepped: bool) -> Run:
        earlier = Runner.by_key(setup, data, key) if key else None
        written = earlier_writes(setup, key) if key and not (earlier or setup.case) else None
        runner = earlier or Runner.create(setup, data, key=key, scenario=scenario, stepped=stepped, earlier=written)
        run = adopt(runner, reopened=earlier is not None)
        with run._driving():
            if not stepped:
                runner.resume(setup)
        return run
