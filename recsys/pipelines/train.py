"""`train`, the nightly job: read, fit, check, write, publish."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import sqlalchemy as sa

from recsys.blocks import row_blocks, threads
from recsys.db import changes, erasure, results, retention, runs, scales
from recsys.db.leases import Lease, leased
from recsys.db.store import Store, open_store
from recsys.errors import RecsysError, Rejected
from recsys.evaluation import gate
from recsys.evaluation.metrics import Metric, variety
from recsys.interactions import Interactions
from recsys.models import packing
from recsys.models.contract import Model
from recsys.models.sources import model_named
from recsys.pipelines import mirror
from recsys.pipelines.catch_up import catch_up
from recsys.pipelines.fitting import Fitted, K, fit_blends
from recsys.pipelines.history import Run, describe
from recsys.pipelines.item_rows import item_rows
from recsys.pipelines.reading import Inputs, read_inputs
from recsys.pipelines.serving import Serving, scrub
from recsys.pipelines.summary import Summary
from recsys.progress import Timings, log_run, stage, watching
from recsys.ranking.blend import recommend
from recsys.settings import Settings

log = logging.getLogger("recsys")
USERS_SAMPLED = 2000  # for the variety of the lists
ITEM_ROWS_AT_ONCE = 8192


def train(
    settings: Settings, models: Mapping[str, Model] | None = None, *, force: bool = False
) -> Run:
    """`models` stand in for the setting of that name. `force` publishes whatever the gate says."""
    models = models or {name: model_named(name, settings) for name in settings.models}
    mirror.create_schema(settings)
    with open_store(settings) as store, leased(store, "train") as lease, threads(settings.threads):
        with _open_run(lease, force) as (run_id, timings):
            mirror.before_train(store, force)
            recent, choices = store.db.read(lambda connection: _recent_runs(store, connection))
            data = read_inputs(store)
            _note(lease, run_id, **_counts(data.ratings))
            _pass_gate(gate.shrank(len(data.ratings), recent), force)

            fitted = fit_blends(data.ratings, models, choices)
            outcome = _outcome(fitted, data)
            _note_outcome(lease, run_id, fitted, outcome)
            _pass_gate(gate.objection(outcome, recent), force)

            serving = _serving(fitted, data, settings)
            _write(lease, run_id, serving, data)
            catch_up(lease, run_id, serving, data.forgotten)
            store.db.write(lambda connection: _publish(lease, connection, run_id, data, timings))
        return store.db.read(lambda connection: describe(store, connection, run_id))


@contextmanager
def _open_run(lease: Lease, force: bool) -> Iterator[tuple[int, Timings]]:
    """Records how a run ends that is not published, and tidies up after any run."""
    store, timings = lease.store, Timings()

    def start(connection: sa.Connection) -> int:
        run_id = runs.start(store, connection, changes.claim_batch(store, connection), force)
        lease.confirm(connection)
        return run_id

    run_id = store.db.write(start)
    try:
        with watching(timings), log_run(run_id):
            yield run_id, timings
    except BaseException as error:
        status = "rejected" if isinstance(error, Rejected) else "failed"
        why = str(error) if isinstance(error, RecsysError | KeyboardInterrupt) else repr(error)
        with suppress(RecsysError), store.db.writing(hurry=True) as connection:
            facts = {"error": why or "Interrupted.", "stages": timings.seconds}
            runs.end(store, connection, run_id, status, **facts)
        if isinstance(error, Exception):  # after a signal, the next run tidies up
            _tidy(store)
        raise
    _tidy(store)


def _tidy(store: Store) -> None:
    try:
        with stage("Removing old runs"):
            retention.clean_up(store)
    except RecsysError as error:
        log.info("Old runs are left for next time: %s", error)


def _recent_runs(
    store: Store, connection: sa.Connection
) -> tuple[list[gate.Outcome], dict[str, tuple[float, float]]]:
    """What the gate compares with, and the live run's tuned values."""
    recent = runs.comparable(store, connection, gate.RUNS_COMPARED)
    outcomes = [
        gate.Outcome(
            run.served_model,
            run.ratings,
            run.variety,
            [Metric(**row) for row in runs.metrics_of(store, connection, run.run_id)],
        )
        for run in recent
    ]
    tuned = recent[0].learned["tuned"] if recent else {}
    return outcomes, {name: (v["weight"], v["penalty"]) for name, v in tuned.items()}


def _counts(ratings: Interactions) -> dict[str, int]:
    likes = int(np.count_nonzero(ratings.liked))
    return {
        "ratings": len(ratings),
        "likes": likes,
        "users": ratings.shape[0],
        "items": ratings.shape[1],
    }


def _outcome(fitted: Fitted, data: Inputs) -> gate.Outcome:
    sample = data.ratings.rows(slice(None, None, -(-data.ratings.shape[0] // USERS_SAMPLED)))
    tops = recommend(fitted.nightly, sample, data.exclusions, K, lambda block: block.served.items)
    return gate.Outcome(
        fitted.nightly.name, len(data.ratings), variety(np.vstack(list(tops))), fitted.metrics
    )


def _pass_gate(objection: str | None, force: bool) -> None:
    if objection and force:
        log.info("Forced past the gate: %s.", objection)
    elif objection:
        raise Rejected(
            f"The run was not published: {objection}. The last good run stays live. If this change"
            " is meant to last, run `recsys train --force` once; later runs are compared with that."
        )


def _note(lease: Lease, run_id: int, **facts: Any) -> None:
    lease.store.db.write(lambda connection: runs.note(lease.store, connection, run_id, **facts))


def _note_outcome(lease: Lease, run_id: int, fitted: Fitted, outcome: gate.Outcome) -> None:
    learned = {
        "tuned": {name: {"weight": w, "penalty": p} for name, (w, p) in fitted.choices.items()},
        **{
            moment: {"weights": blend.weights, "served_instead": blend.instead}
            for moment, blend in (("nightly", fitted.nightly), ("fresh", fitted.fresh))
            if len(blend.models) > 1
        },
    }
    _note(lease, run_id, served_model=outcome.model, variety=outcome.variety, learned=learned)
    metrics = [asdict(metric) for metric in fitted.metrics]
    lease.store.db.write(
        lambda connection: runs.note_metrics(lease.store, connection, run_id, metrics)
    )


def _serving(fitted: Fitted, data: Inputs, settings: Settings) -> Serving:
    ratings = data.ratings
    return Serving(
        items=ratings.items,
        scale=ratings.scale,
        nightly=fitted.nightly,
        fresh=fitted.fresh,
        newest=min(int(ratings.times.max()), data.read_at),
        blocked=data.exclusions.blocked,
        top_n=settings.top_n,
        similar_n=settings.similar_n,
        repeats=settings.repeats,
    )


def _write(lease: Lease, run_id: int, serving: Serving, data: Inputs) -> None:
    store, ratings = lease.store, data.ratings
    with stage("Storing the models"):
        results.write_models(lease, run_id, packing.pack(serving))
    summary = Summary(serving, data)
    with stage("Writing users' lists", len(ratings.users)) as writing:
        for rows, history, lists in serving.rows_for(serving.nightly, ratings, data.exclusions):
            results.write(lease, run_id, rows)
            summary.add(history, lists)
            writing.advance(len(history.users))
    with stage("Writing items' lists"):
        for name, table in item_rows(
            serving, ratings, data.catalogue, summary.shown, store.db.settings.topics
        ):
            for block in row_blocks(len(table), ITEM_ROWS_AT_ONCE):
                results.write(lease, run_id, [(name, table[block])])
    summary.write(lease, run_id)
    _note(lease, run_id, blocked_seen=data.blocked_digest)
    store.db.write(
        lambda connection: store.db.analyse(connection, [*store.tables.results, store.tables.state])
    )


def _publish(
    lease: Lease, connection: sa.Connection, run_id: int, data: Inputs, timings: Timings
) -> None:
    store = lease.store
    erasure.honour_tombstones(store, connection, run_id, data.forgotten, scrub)
    lease.confirm(connection)
    scales.write(store, connection, data.settled)
    runs.end(store, connection, run_id, "published", stages=timings.seconds)
    runs.serve(store, connection, run_id)
