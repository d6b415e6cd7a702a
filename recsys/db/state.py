"""The one row of `recsys_state`. Views read the live run and the scale from it."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from recsys.dataset.scale import Scale
from recsys.db.verbs import Verbs


@dataclass(frozen=True)
class Settled:
    """The scale in force."""

    scale: Scale | None = None  # None until a rating has been seen
    by_setting: bool = False
    provisional: bool = True  # told from so few ratings that more may change it


class State(Verbs):
    def lock(self) -> sa.Row[Any]:
        """Whatever moves the pointer, or must not miss a tombstone, takes this lock.

        Jobs take it before any other, so that they cannot deadlock. A load, which is long, takes
        it last; `forget`, which may then meet the load's rows, gives way.
        """
        return self.sql.execute(self.tables.recsys_state.select().with_for_update()).one()

    def live_run_id(self) -> int | None:
        run_id: int | None = self._row().live_run_id
        return run_id

    def scale(self) -> Settled:
        state = self._row()
        scale = None if state.scale is None else Scale(state.scale, state.like_threshold)
        return Settled(scale, state.scale_is_set, state.scale_is_provisional)

    def set_scale(self, settled: Settled) -> None:
        if scale := settled.scale:
            self.set(
                scale=scale.top,
                like_threshold=scale.like_threshold,
                scale_is_set=settled.by_setting,
                scale_is_provisional=settled.provisional,
            )

    def set(self, **values: Any) -> None:
        self.sql.execute(self.tables.recsys_state.update().values(**values))

    def _row(self) -> sa.Row[Any]:
        return self.sql.execute(self.tables.recsys_state.select()).one()
