"""`report`: one page about the live run, from one snapshot of the dashboard views."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from recsys.dashboard.report import Example, Facts, render
from recsys.db import lookups
from recsys.db.store import open_store
from recsys.db.transaction import Transaction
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
        facts = store.read(lambda tx: _facts(tx, users))
    with written(path) as draft:
        draft.write_text(render(facts), "utf-8")
    return path


def _facts(tx: Transaction, users: Sequence[object]) -> Facts:
    read = tx.dashboard.read
    if not (found := read("runs", is_live=True)):
        raise NoLiveRun(f"{tx} has no published run yet. Run `recsys train`.")
    live, runs = found[0], read("runs", "-run_id", most=RUNS_SHOWN)
    of_live = partial(read, run_id=live["run_id"])
    history = partial(read, since_run=min(runs[-1]["run_id"], live["run_id"]))

    def example(user_id: Any, **about: Any) -> Example:
        theirs = partial(read, most=ROWS_SHOWN, user_id=user_id)
        likes = theirs("user_likes", "-rated_at", "-rating", "item_id")
        return Example(likes, theirs("user_list", "rank"), **about)

    def named(user: object) -> Example:
        user_id = lookups.as_id(user, tx.id_types["user_id"])
        found = example(user_id, name=str(user_id))
        if not found.likes and not found.recommendations:
            raise UnknownId(f"No user {str(user)!r} has likes or a list in {tx}.")
        return found

    granted = all(map(tx.dashboard.may_read, ("users", "user_likes", "user_list")))
    typical = _typical(read("users", "ratings", "user_id")) if granted and not users else []
    return Facts(
        made_at=tx.now(),
        nouns=read("nouns")[0],
        answers=read("answers", "position"),
        experiments=read("experiments", "-metric", "position", is_latest=True),
        live=live,
        runs=runs,
        stages=of_live("stages", "-seconds", "stage"),
        events=of_live("events", "-events", "kind"),
        comparisons=of_live("comparisons", "-is_main", "split"),
        quality=history("quality", "run_id", "-ndcg", "model"),
        by_activity=of_live("quality_by_activity", "activity", "-ndcg", "model", is_main=True),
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
