"""`report`: one page about the live run, from one snapshot of the dashboard views."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from recsys.dashboard.report import Example, Facts, render
from recsys.db import dashboard_views, lookups
from recsys.db.store import Store, open_store
from recsys.errors import BadSettings, NoLiveRun, UnknownId
from recsys.outputs import written
from recsys.settings import Settings

RUNS_SHOWN = 60
ROWS_SHOWN = 10


def report(settings: Settings, path: str | Path, users: Sequence[object] = ()) -> Path:
    """Write the page. It names no user but `users`, who take the place of three unnamed ones."""
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise BadSettings(f"{path}: the report is a web page, so end the name in .html.")
    with open_store(settings) as store:
        facts = store.db.read(lambda connection: _facts(store, connection, users))
    with written(path) as draft:
        draft.write_text(render(facts), "utf-8")
    return path


def _facts(store: Store, connection: sa.Connection, users: Sequence[object]) -> Facts:
    read = partial(dashboard_views.read, store, connection)
    if not (found := read("runs", is_live=True)):
        raise NoLiveRun(f"{store.db} has no published run yet. Run `recsys train`.")
    live, runs = found[0], read("runs", "-run_id", most=RUNS_SHOWN)
    of_live = partial(read, run_id=live["run_id"])
    history = partial(read, since_run=min(runs[-1]["run_id"], live["run_id"]))

    def example(user_id: Any, **about: Any) -> Example:
        theirs = partial(read, most=ROWS_SHOWN, user_id=user_id)
        likes = theirs("user_likes", "-rated_at", "-rating", "item_id")
        return Example(likes, theirs("user_list", "rank"), **about)

    def named(user: object) -> Example:
        user_id = lookups.as_id(user, store.tables.user_id_type)
        found = example(user_id, name=str(user_id))
        if not found.likes and not found.recommendations:
            raise UnknownId(f"No user {str(user)!r} has likes or a list in {store.db}.")
        return found

    typical = [] if users else _typical(read("users", "ratings", "user_id"))
    return Facts(
        made_at=connection.execute(sa.select(store.db.now())).scalar_one(),
        live=live,
        runs=runs,
        stages=of_live("stages", "-seconds", "stage"),
        quality=history("quality", "run_id", "-ndcg", "model"),
        by_activity=of_live("quality_by_activity", "activity", "-ndcg", "model"),
        outcomes=history("outcomes", "run_id"),
        lists=history("lists", "run_id"),
        popularity=of_live("popularity", "band"),
        categories=of_live("categories", "-liked_share", "category"),
        reasons=of_live("reasons", "-entries", "reason"),
        top_items=read("top_items", "rank", most=ROWS_SHOWN),
        topics=read("topics", "topic_id", "rank"),
        examples=[
            *map(named, users),
            *(example(u["user_id"], ratings=u["ratings"]) for u in typical),
        ],
    )


def _typical(by_activity: lookups.Found) -> lookups.Found:
    """A light, a middling and a heavy user, of those who like anything."""
    rows = [row for row in by_activity if row["likes"]] or by_activity
    return [rows[k] for k in sorted({len(rows) * tenths // 10 for tenths in (1, 5, 9)}) if rows]
