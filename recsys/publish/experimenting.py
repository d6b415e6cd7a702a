"""A run's part in experiments: it enrols users, counts what they did, and starts or ends one."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.compute.blocks import row_blocks
from recsys.dataset.coded import decoded
from recsys.dataset.columns import ids_of
from recsys.dataset.interactions import Interactions
from recsys.db.experiments import Row
from recsys.db.leases import Lease
from recsys.db.runs import Record
from recsys.db.transaction import Transaction
from recsys.errors import BadSettings
from recsys.experiments.dealing import deal
from recsys.experiments.results import METRICS, RECENT_DAYS, Look, results_of
from recsys.progress import stage
from recsys.settings.experiment import Variant

log = logging.getLogger("recsys")
USERS_AT_ONCE = 10_000
PAST = [f"{period}_{metric}" for period in ("recent", "earlier", "undated") for metric in METRICS]
Results = Mapping[str, Sequence[Row]]  # by experiment


def check_name(tx: Transaction) -> None:
    """Refuses settings that would mix two experiments' results under one name."""
    wanted = tx.settings.experiment
    record = wanted and tx.experiments.find(wanted.name)
    if not wanted or not record or not record.started_at:
        return
    if record.ended_at and tx.runs.live().experiment != wanted.name:
        last = [run.run_id for run in tx.runs.kept() if run.experiment == wanted.name]
        undo = f", or go on with the old one after `recsys rollback {last[0]}`" if last else ""
        raise BadSettings(
            f'The experiment "{wanted.name}" ended on {record.ended_at:%Y-%m-%d}, and its results'
            f" stay. Give the new one another name{undo}."
        )
    if (started := _variants(record)) != wanted.dealt:
        listed = "; ".join(f"{v.name} shows {v.shows} to {v.share * 100:.4g}%" for v in started)
        raise BadSettings(
            f'The experiment "{wanted.name}" started with other variants or shares: {listed}. Put'
            " those back, or change its name to start a new one."
        )


def measure(lease: Lease, run_id: int, ratings: Interactions) -> Results:
    """Updates the results of an experiment that goes on, whatever becomes of the run.

    Returns those to `conclude` with.
    """
    wanted = lease.store.settings.experiment

    def prepare(tx: Transaction) -> list[Record]:
        tx.experiments.drop_unstarted()
        others = tx.experiments.unfinished()
        if not wanted:
            return others
        tx.experiments.prepare(wanted.name, [*map(asdict, wanted.dealt)], run_id)
        own = tx.experiments.find(wanted.name)
        assert own is not None
        return [own, *(record for record in others if record.experiment != wanted.name)]

    results = {}
    for record in lease.write(prepare):
        name, ending = record.experiment, not wanted or record.experiment != wanted.name
        with stage("Measuring the experiment"):
            results[name] = rows = results_of(_look(lease, record, ratings), ending)
        if record.started_at and not record.ended_at and not ending:
            lease.write(partial(_set_results, name, rows))
        if rows[0]["finding"] == "shares_off":
            log.warning('Experiment "%s": %s', name, rows[0]["verdict"])
    return results


def conclude(tx: Transaction, results: Results) -> None:
    """In the transaction that publishes the run."""
    wanted = tx.settings.experiment
    for name, rows in results.items():
        tx.experiments.set_results(name, rows)
        if wanted and name == wanted.name:
            tx.experiments.start(name)
            news = 'The experiment "%s" is running. `recsys experiment` shows its results.'
        else:
            tx.experiments.end(name)
            news = 'The experiment "%s" has ended, since the settings no longer name it.'
        tx.db.after_commit(tx.sql, partial(log.info, news, name))


def member_rows(
    experiment: str, shares: Mapping[str, float], users: pd.Index, past: pd.DataFrame | None = None
) -> pa.Table:
    """For `experiment_members`. `past` has the totals, by user, of those who have any."""
    known = (pd.DataFrame() if past is None else past).reindex(users).reindex(columns=PAST)
    columns = {
        "user_id": ids_of(users),
        "experiment": pa.repeat(experiment, len(users)),
        "variant": pa.array([*shares]).take(deal(experiment, shares.values(), users.tolist())),
    }
    return pa.table(columns | {name: known[name].fillna(0).to_numpy(float) for name in PAST})


def _look(lease: Lease, record: Record, ratings: Interactions) -> Look:
    """Also enrols the users who are not members yet."""
    name, variants, starting = record.experiment, _variants(record), not record.started_at

    def read(tx: Transaction) -> tuple[pd.DataFrame, pd.DataFrame, timedelta]:
        now, recent = tx.now(), timedelta(RECENT_DAYS) if starting else None
        start = record.started_at or now
        totals = tx.totals.around(start, ratings.scale.like_threshold, recent)
        return _by_user(totals), _frame(tx.experiments.members(name)), now - start

    totals, members, age = lease.store.read(read)
    newcomers = ratings.users[~ratings.users.isin(members.index)]
    if len(newcomers):
        shares = {variant.name: variant.share for variant in variants}
        rows = member_rows(name, shares, newcomers, totals if starting else None)
        for block in row_blocks(len(rows), USERS_AT_ONCE):
            lease.write(partial(_enrol, rows[block]))
        members = pd.concat([members, _frame(rows)])
    names = [f"{period}_{metric}" for period in ("since", "undated") for metric in METRICS]
    totals = totals.reindex(members.index).reindex(columns=names).fillna(0)
    since, recent, earlier = {}, {}, {}
    for metric in METRICS:
        # Rows without a time are new as far as they are more than at the start.
        undated = members[f"undated_{metric}"].to_numpy(float)
        added = np.maximum(totals[f"undated_{metric}"].to_numpy(float) - undated, 0).round(6)
        since[metric] = (totals[f"since_{metric}"].to_numpy(float) + added) * (not starting)
        recent[metric] = members[f"recent_{metric}"].to_numpy(float)
        earlier[metric] = members[f"earlier_{metric}"].to_numpy(float) + undated
    places = pd.Index([variant.name for variant in variants]).get_indexer(members["variant"])
    return Look(variants, places, since, recent, earlier, age / timedelta(1))


def _by_user(totals: Sequence[Sequence[object]]) -> pd.DataFrame:
    """With a column such as `recent_likes` for each period that has rows."""
    rows = pd.DataFrame(list(map(tuple, totals)), columns=["user_id", "period", *METRICS])
    wide = rows.groupby(["user_id", "period"]).sum().unstack()
    return wide.set_axis([f"{period}_{metric}" for metric, period in wide.columns], axis=1)


def _frame(members: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = decoded(members).to_pandas().set_index("user_id")
    return frame


def _variants(record: Record) -> list[Variant]:
    return [Variant(**variant) for variant in record.variants]


def _enrol(rows: pa.Table, tx: Transaction) -> None:
    tx.experiments.enrol(rows)


def _set_results(name: str, rows: Sequence[Row], tx: Transaction) -> None:
    tx.experiments.set_results(name, rows)
