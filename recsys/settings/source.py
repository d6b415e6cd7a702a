"""The `[source]` section: the application's own tables, which `load` and `train` mirror."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from recsys.settings.files import EventColumns, ItemColumns
from recsys.settings.section import Names, Numbers, Section


class SourceTable(Section):
    """A column that is not named is found by its usual names. An empty name ignores it."""

    table: str | None = Field(None, min_length=1)
    """A table or view, such as `app.reviews`."""
    query: str | None = Field(None, min_length=1)
    """One SELECT, in place of `table`."""
    where: str | None = Field(None, min_length=1)
    """An SQL condition that the rows must meet."""
    item_column: str | None = Field(None, min_length=1)
    """The column of item ids."""
    ignore_columns: Names = ()
    """Columns to leave out, though they look as if they mattered."""

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if (self.table is None) == (self.query is None):
            raise ValueError("needs either table or query")
        return self


class LogTable(SourceTable):
    """One that grows as users act, so that `refresh` reads only its newest rows."""

    user_column: str | None = Field(None, min_length=1)
    """The column of user ids."""
    time_column: str | None = None
    """The column that says when a rating was given, or an event happened."""
    updated_column: str | None = None
    """The column by which `refresh` finds the newest rows, if not `time_column`."""


class EventsTable(LogTable, EventColumns):
    pass


class RatingsTable(LogTable):
    rating_column: str | None = None
    """The column of ratings or thumbs. Without one, each row is a like."""
    scale: PositiveFloat | None = None
    """The top of this table's scale, where it differs from that of the others."""
    unrated: Numbers = None
    """Values of the rating column that mean "not rated". Empty says that there is none."""


class ItemsTable(ItemColumns, SourceTable):
    price_column: str | None = None
    """The column of prices."""


class CategoriesTable(SourceTable):
    category_column: str | None = Field(None, min_length=1)
    """The column of categories."""


class BlockedTable(SourceTable):
    reason_column: str | None = None
    """The column that says why."""


def _one_or_more(given: Any) -> Any:
    return [given] if isinstance(given, dict | SourceTable) else given


class SourceSettings(Section):
    db: str | None = Field(None, min_length=1, repr=False)
    """The application's database, if it is not the one in `db`."""
    ratings: Annotated[tuple[RatingsTable, ...], BeforeValidator(_one_or_more)] = ()
    events: Annotated[tuple[EventsTable, ...], BeforeValidator(_one_or_more)] = ()
    items: ItemsTable | None = None
    categories: CategoriesTable | None = None
    blocked: BlockedTable | None = None
    overlap: int = Field(2000, ge=0, le=10_000_000)
    """How many of the newest rows `refresh` reads again, for those that were committed late."""

    @model_validator(mode="after")
    def _names_a_table(self) -> Self:
        if not (self.ratings or self.events or self.items or self.categories or self.blocked):
            raise ValueError("names no table. Add [[source.ratings]], as `recsys init TABLE` does")
        return self
