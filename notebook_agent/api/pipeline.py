"""`Pipeline`: a pipeline of the project."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from notebook_agent.api.matching import Matching
from notebook_agent.api.reducing import Reducing
from notebook_agent.api.run import Run, adopt
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean
from notebook_agent.definitions import variants
from notebook_agent.definitions.parts import Change
from notebook_agent.engine.safety import keys
from notebook_agent.errors import Raced, UsageError
from notebook_agent.runtime import environment, unsent_files
from notebook_agent.runtime.offline.cases import scenario_for
from notebook_agent.runtime.offline.matching import playable
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.runtime.starting import open_run
from notebook_agent.suite.case_writing import baselines

if TYPE_CHECKING:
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
        parts = clean(key if isinstance(key, list | tuple) else [key])
        if parts and all(isinstance(part, str | int) and keys.given_key(part) for part in parts):
            if (text := keys.joined(parts)).isprintable():
                return text
    raise UsageError(f"key must be text, a whole number or a list of those, and not empty, but is {key!r}.")


class Pipeline(Matching, Reducing):
    """A list of steps. Get one from `Project.pipeline` or `Project.skill`. It always means the definition as it is now.

    Example:
        >>> pipeline = na.load().pipeline("tickets")
        >>> pipeline.run(ticket, live=True).approve()
    """

    def using(
        self,
        *,
        model: str | None = None,
        effort: str | None = None,
        prompt: str | None = None,
        system: str | None = None,
        vars: Mapping[str, Any] | None = None,
        step: str | None = None,
    ) -> Pipeline:
        """A variant in which one model step differs. It has the same name, so a record still makes each write once.

        Args:
            model: A name under `models:` in the config, or a model's id.
            effort: How hard the model thinks, from "low" to "max".
            prompt: The template of the prompt.
            system: The template of the system prompt.
            vars: Values that are added to the step's `vars`.
            step: The model step to change. It is needed only where there are several.

        Returns:
            A `Pipeline` to run, map or estimate. Its runs keep the variant, wherever they are opened.

        Raises:
            UsageError: A value cannot be used, or it is not clear which step is meant.

        Example:
            >>> pipeline.using(model="claude-haiku-4-5").estimate(df)
        """
        step = variants.only_model_step(self._context.pipeline(self.name)) if step is None else step
        return self._with(Change(step, model, effort, prompt, system, cast("Data | None", vars)))

    def run(
        self,
        data: Mapping[str, Any] | None = None,
        live: bool = False,
        key: Any = None,
        scenario: str | None = None,
        *,
        trial: bool = False,
    ) -> Run:
        """Run to the end, or to the first gate. It never blocks: a run that needs a person comes back "waiting".

        Args:
            data: The input, as a dict or a Series of JSON values and DataFrames. Offline, the default is the case's
                `_input.json`.
            live: Call the model and the real actions, and keep the run on disk. Otherwise fixtures answer, and only
                pure actions run.
            key: Names the record, such as a ticket's id, or a list of values. With the same key, data and definitions,
                you get the same run back. After a change you get a new run, which repeats no write of the record.
            scenario: Offline, the case to play. The default is the one saved with this data, or the folder's own.
            trial: With `live`, ask the model, pass over the gates, and show the writes without making them.

        Returns:
            The `Run`. A step that fails does not raise: see its `status` and `error`.

        Raises:
            ProjectError: A definition or a fixture is broken, or the pipeline cannot run live. Nothing is spent.
            UsageError: The data or the key cannot be used.
            DecisionError: A write under this key is in doubt. Resolve that first.
            StoreError: The state store cannot be used.

        Example:
            >>> run = pipeline.run(ticket, live=True, key=ticket["ticket_id"])
        """
        return self._begin(data, live, key, scenario, stepped=False, trial=trial)

    def start(
        self,
        data: Mapping[str, Any] | None = None,
        live: bool = False,
        key: Any = None,
        scenario: str | None = None,
    ) -> Run:
        """Begin a run in which nothing has happened yet, to go through with `Run.step`.

        A decision on such a run is only recorded. The next `step` or `resume` goes on.

        Args:
            data: The input, as for `run`.
            live: Call the model and the real actions, and keep the run on disk. Otherwise fixtures answer.
            key: Names the record, as for `run`.
            scenario: Offline, the case to play.

        Returns:
            The `Run`, which is "ready".

        Raises:
            ProjectError: A definition or a fixture is broken, or the pipeline cannot run live.
            UsageError: The data or the key cannot be used.
            DecisionError: A write under this key is in doubt. Resolve that first.

        Example:
            >>> pipeline.start(ticket).step("review").pending
        """
        return self._begin(data, live, key, scenario, stepped=True)

    def map(
        self,
        df: Any,
        live: bool = False,
        key: Any = None,
        concurrency: int = 8,
        executor: Any = None,
        fresh: bool = False,
        scenario: str | None = None,
        deferred: bool = False,
        *,
        redo: bool = False,
        trial: bool = False,
        max_cost: float | None = None,
        agree: float | None = None,
    ) -> Batch:
        """Make a run for each row. Called again, it goes on where it stopped, and repeats no reply and no write.

        Args:
            df: A pandas or polars DataFrame, a LazyFrame, an Arrow table or a list of dicts. Each row is the data of
                one run.
            live: Call the model and the real actions. Otherwise the rows of `Batch.save` answer.
            key: The column, or a list of columns, whose values name each row's record. A record makes each write once.
                A live map that can write needs a key.
            concurrency: How many rows are worked on at a time, from 1 to 1000.
            executor: A Dask client or a `concurrent.futures.Executor`, for model calls and actions that do not write.
            fresh: Ask the model again, although an earlier reply could be reused. It implies `redo`.
            scenario: Offline, the saved batch to answer from.
            deferred: Queue the model calls in Message Batches, at half price, and return with the rows "queued". The
                same `map` again, `Batch.resume` or `Batch.wait` collects them.
            redo: Run the rows that were finished earlier, or are held, again. Their writes are still made only once.
            trial: With `live`, ask the model, pass over the gates, and make no write. The column `writes` shows them.
            max_cost: The most dollars that these definitions may spend on these rows, however often the map is run or
                resumed. Rows that it leaves stay "ready". Only `fresh`, after a map that finished, starts a new sum.
            agree: For a skill whose reply is one enum or boolean, let a local classifier answer the rows that it can.
                19 times in 20, at least this share of the rows that do not fail, such as 0.95, get the model's answer.

        Returns:
            The `Batch`. A bad row is a row with an error. An interrupt returns the rows that are done.

        Raises:
            UsageError: The table lacks a column that a step needs, or its key is missing, empty or repeats. Or
                `agree` does not suit the skill or the table.
            ProjectError: A definition is broken, or the pipeline cannot run live. Nothing is spent.
            RunFailed: The batch stopped because every row would fail. Its `run` is the batch so far.

        Example:
            >>> pipeline.map(df, live=True, key="ticket_id").frame
        """
        from notebook_agent.api.batch import Batch
        from notebook_agent.tables.agreeing import AgreeingMapper
        from notebook_agent.tables.given_table import as_frame
        from notebook_agent.tables.mapper import MapOptions, Mapper

        options = self._checked(MapOptions(key, live, concurrency, fresh, scenario, deferred, redo, max_cost))
        job = (self._context, self.name, self._variant_for(trial, options.live), as_frame(df), options)
        mapper = Mapper(*job) if agree is None else AgreeingMapper(*job, agree)
        return Batch(mapper)._finish(mapper.start(executor))

    def estimate(
        self,
        df: Any,
        sample: int | None = None,
        live: bool = False,
        key: Any = None,
        *,
        deferred: bool = False,
        fresh: bool = False,
        redo: bool = False,
        trial: bool = False,
        concurrency: int = 8,
        max_cost: float | None = None,
        agree: float | None = None,
    ) -> Estimate:
        """Work out what a live `map` would cost. Rows that are paid for count as free.

        With no sample, nothing is sent, and you get only a ceiling.

        Args:
            df: The table that you would map.
            sample: With `live`, run a trial on this many random rows, and forecast the bill with a range. It makes no
                write, and the `map` that follows reuses its replies.
            live: Call the model for the sample, and the actions and tools that only read.
            key: As you would give it to `map`. Replies are reused only under the same key.
            deferred: Forecast a map that queues its calls. The sample is still sent at once.
            fresh: Forecast a map that reuses no reply, not even those of the sample.
            redo: Forecast a map that runs finished and held rows again.
            trial: Forecast a map that is a trial.
            concurrency: How many rows of the sample are worked on at a time.
            max_cost: The most dollars that the sample may spend.
            agree: As you would give it to `map`. Its saving is not known beforehand, so every row is counted.

        Returns:
            An `Estimate`.

        Raises:
            UsageError: The table lacks a column that a step needs, or its key cannot be used.
            ProjectError: A definition is broken, or a sample is asked of a model with no price. Nothing is spent.
            RunFailed: The sample stopped early, or too few of its rows were answered.

        Example:
            >>> print(pipeline.estimate(df, sample=50, live=True, key="ticket_id"))
        """
        from notebook_agent.api import estimate
        from notebook_agent.tables import estimating, sampling
        from notebook_agent.tables.agreeing import AgreeingMapper
        from notebook_agent.tables.given_table import as_frame
        from notebook_agent.tables.mapper import MapOptions

        sampling.refuse_bad_size(sample)
        if not environment.boolean(live, "live") and sample:
            environment.say("A sample asks the real model, so it needs --live (live=True). This is only the ceiling.")
        size = sample if sample and environment.boolean(live, "live") and self._goes_live(live) else None
        options = self._checked(
            MapOptions(key, True, concurrency, fresh, None, deferred, redo, max_cost), estimate=True
        )
        tried = self._variant_for(trial=True, is_live=True)
        mapped = tried if environment.boolean(trial, "trial") else self._variant
        table = as_frame(df, "estimate")
        if agree is not None:  # It refuses what the map would refuse.
            AgreeingMapper(self._context, self.name, mapped, table, options, agree)
        job = estimating.Job(self._context, self.name, mapped, tried, table, options)
        if size:
            job.refuse_unready()
        found = estimate.of_job(job, sampling.forecast(job, size) if size else None)
        return found if agree is None else estimate.with_agree(found)

    def _begin(
        self, data: Any, live: object, key: Any, scenario: str | None, stepped: bool, trial: object = False
    ) -> Run:
        context, key, is_live = self._context, _key(key), self._goes_live(live)
        setup = RunSetup.of_definitions(context, self.name, self._variant_for(trial, is_live), is_live)
        given = None if data is None else _input(data)
        scenario = None if scenario is None else baselines.file_name(scenario, "scenario")
        if is_live:
            setup.refuse_keyless_items()
            setup.refuse_unready()
            unsent_files.point_out(setup.pipeline, given or {})
        else:
            folder = context.shelf.folder(setup.pipeline)
            scenario = scenario or (scenario_for(folder, given) if given else None)
            setup = setup.with_scenario(scenario)
            assert setup.case is not None
            given = setup.case.input if given is None else playable(given, setup.case.input, setup.case.match)
        while True:
            try:
                run = adopt(*open_run(setup, given or {}, key, scenario, stepped))
                run._control.begin(setup, stepped)
                return run
            except Raced:
                continue
