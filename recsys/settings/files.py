"""The `[files]` section: what a file or frame cannot say about itself."""

import zoneinfo
from typing import Literal

from pydantic import ConfigDict, Field, field_validator

from recsys.settings.section import Names, Numbers, Section


class EventColumns(Section):
    """Those that only events have, in a file or in a source table."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    kind: Literal["view", "cart", "purchase", "return", "like", "dislike"] | None = None
    """The kind of the rows that state none. With no column and no setting, each is a purchase."""
    guest_id: str | None = None
    """The user id that stands for any guest, such as 0. Empty says that there is none."""
    kind_column: str | None = None
    """The column that says what happened, such as a view or a purchase."""
    session_column: str | None = None
    """The column of orders or visits."""
    quantity_column: str | None = None
    """The column of quantities."""
    value_column: str | None = None
    """The column of each row's revenue."""
    price_column: str | None = None
    """The column of prices for one unit, which give the revenue where no column does."""
    status_column: str | None = None
    """The column that says whether an order stands, was refunded, or failed."""
    payment_column: str | None = None
    """A second column of statuses, such as that of the payment."""
    cancelled_column: str | None = None
    """The column that is true, or holds a time, if an order was cancelled."""
    refunded_column: str | None = None
    """The column that is true, or holds a time, if a purchase was refunded."""


class ItemColumns(Section):
    """Those that only items have, in a file or in a source table."""

    title_column: str | None = None
    """The column of titles."""
    year_column: str | None = None
    """The column of years or release dates."""
    categories_column: str | None = None
    """The column that holds an item's category, or all its categories."""
    description_column: str | None = None
    """The column of descriptions."""
    text_columns: Names = ()
    """Further columns to read as description, such as tags or a colour."""
    brand_column: str | None = None
    """The column of brands, makers or authors."""
    group_column: str | None = None
    """The column that joins the variants of a product, or the parts of a series."""
    added_column: str | None = None
    """The column that says when an item was added to the catalogue."""


class FileSettings(ItemColumns, EventColumns):
    """A column is given by its name, or by its position from 1. An empty name ignores it."""

    user_column: str | None = Field(None, min_length=1)
    """The column of user ids."""
    item_column: str | None = Field(None, min_length=1)
    """The column of item ids."""
    rating_column: str | None = None
    """The column of ratings."""
    time_column: str | None = None
    """The column that says when a rating was given, or an event happened."""
    clock_column: str | None = None
    """The column with the time of day, where `time_column` holds only dates."""
    catalogue_id_column: str | None = Field(None, min_length=1)
    """The column of ids in the items file, where it differs from `item_column`."""
    item_price_column: str | None = None
    """The column of prices in the items file, where it differs from `price_column`."""
    ignore_columns: Names = ()
    """Columns to leave out, though they look as if they mattered."""
    unrated: Numbers = None
    """Values of the rating column that mean "not rated". Empty says that there is none."""

    header: bool | None = None
    """Whether a row names the columns. Detected by default."""
    separator: str | None = None
    """The character between fields, or `tab`, `space` or `::`. Detected by default."""
    quoted: bool = True
    """Whether double quotes enclose a field. If false, they are ordinary characters."""
    encoding: str | None = None
    """The encoding of text files, such as `cp1251`. Detected by default."""
    sheet: str | None = None
    """The sheet of an Excel workbook. By default, the one that has the columns."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles a rating or a price such as 1,234."""
    category_separator: str | None = Field(None, min_length=1)
    """What stands between the categories in one cell. Detected by default."""
    day_first: bool | None = None
    """Whether 03/04/2024 is 3 April. Needed only when no date in the file settles it."""
    time_format: str | None = Field(None, min_length=1)
    """A `strptime` format for times, such as `%y%m%d`."""
    time_zone: str = "UTC"
    """The zone of times that state none, such as `Europe/Berlin`."""

    max_gigabytes: float = Field(4, gt=0, le=1e6)
    """The most that one file may hold, once unpacked."""

    @property
    def max_bytes(self) -> int:
        return int(self.max_gigabytes * 1e9)

    @field_validator("separator")
    @classmethod
    def _one_character(cls, given: str | None) -> str | None:
        if given is None or given == "::":
            return given
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError("must be one ASCII character, tab, space or ::")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("must be an encoding, such as utf-8 or cp1252") from None
        return encoding

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            zoneinfo.ZoneInfo(zone)
        except (LookupError, ValueError, OSError):
            raise ValueError("must be a time zone, such as UTC or Europe/Berlin") from None
        return zone
