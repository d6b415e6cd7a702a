"""The scale in force, which the view `likes` reads."""

from dataclasses import dataclass

import sqlalchemy as sa

from recsys.db.store import Store
from recsys.scale import Scale


@dataclass(frozen=True)
class Settled:
    scale: Scale | None = None  # None until a rating has been seen
    by_setting: bool = False


def read(store: Store, connection: sa.Connection) -> Settled:
    state = store.state(connection)
    scale = None if state.scale is None else Scale(state.scale, state.like_threshold)
    return Settled(scale, state.scale_is_set)


def write(store: Store, connection: sa.Connection, settled: Settled) -> None:
    if scale := settled.scale:
        values = {"scale": scale.top, "like_threshold": scale.like_threshold}
        connection.execute(
            store.tables.state.update().values(scale_is_set=settled.by_setting, **values)
        )
