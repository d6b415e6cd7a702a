"""Sums of money, as shops and spreadsheets write them."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.cells import CODED, Cells, as_text
from recsys.data.values import read_number, read_numbers
from recsys.settings.files import FileSettings

MOST = 1e15  # as a quantity, a value or a price
SAMPLED = 100_000  # rows that show the decimal mark
_CURRENCY = r"^[a-z]{0,2}[$€£¥₹]|^[a-z]{3}(?=[ \d])|([$€£¥₹]|(?<=[ \d])(kr|zł|[a-z]{3}))$"
_SUM = r"(?:(?<![^\W\d_])[.,])?\d+(?:[.,]\d+|[ '\u2019]\d{3})*(?:e[+-]?\d+)?"
_PRICE = re.compile(rf"(\D*?)({_SUM})(?:\D{{0,6}}(?:[-–—~]|to)\D{{0,6}}{_SUM})?\D*")
_NOT_A_PRICE = 'is not one price. Correct it, or ignore it with files.item_price_column="".'


def read_prices(cells: Cells, settings: FileSettings) -> pa.ChunkedArray:
    """The items' prices. Words alone, such as "on request", and a negative sum are no price."""
    mark = settings.decimal or decimal_mark(cells, ["price"])
    prices = read_numbers(cells, "price", settings.model_copy(update={"decimal": mark}), _price)
    cells.refuse_any("price", pc.greater(prices, MOST), "is too large. Correct it.")
    return pc.if_else(pc.greater_equal(prices, 0), prices, None)


def _price(text: str, decimal: str | None) -> float:
    """The sum among any words and signs, or the start of a range."""
    if not re.search(r"\d", text) or text.startswith("#"):  # as a spreadsheet's #DIV/0! does
        return math.nan
    if len(text) > 100 or "%" in text or not (found := _PRICE.fullmatch(text)):
        raise ValueError(_NOT_A_PRICE)
    try:
        return math.nan if "-" in found[1] else read_amount(found[2], decimal)
    except ValueError as error:
        raise ValueError(str(error) or _NOT_A_PRICE) from None


def read_amount(text: str, decimal: str | None) -> float:
    """Also as a spreadsheet shows money: $1,200.50, 12,50 € or (3.00)."""
    negative = re.fullmatch(r"\((.*)\)|-(.*)|(.*)-", text)
    bare = re.sub(_CURRENCY, "", "".join(negative.groups("")) if negative else text)
    bare = re.sub("[ '\u2019]", "", bare)
    if {".", ","} <= set(bare):
        decimal = decimal or max(".,", key=bare.rfind)
    # A mark that stands twice parts thousands, or lakhs.
    if grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])(\d{2,3}\1)+\d{3}((?!\1)[.,]\d+)?", bare):
        bare = bare.replace(grouped[1], "")
    return (-1 if negative else 1) * read_number(bare, decimal)


def decimal_mark(cells: Cells, roles: Sequence[str]) -> str | None:
    """The one that the first rows show, as 12,50 does. It settles what 1.200 is."""
    spelled = {
        role: as_text(cells.table[role][:SAMPLED])
        for role in roles
        if cells.table[role].type in (CODED, pa.string())
    }

    def shows(mark: str) -> bool:
        pattern = rf"[{mark}](\d\d?|\d{{4,}})(\D*)$|^\D*(0|\d{{4,}})[{mark}]\d"
        return any(pc.any(pc.match_substring_regex(t, pattern)).as_py() for t in spelled.values())

    if len(marks := list(filter(shows, ".,"))) == 1:
        return marks[0]
    for role, text in spelled.items():
        grouped = pc.match_substring_regex(text, r"^\D*[1-9]\d{0,2}\.\d{3}\D*$")
        whole = pc.match_substring_regex(text, r"^\D*\d+\D*$")
        if pc.any(whole).as_py() and pc.any(grouped).as_py():
            problem = 'may have a decimal or a thousands point. Set files.decimal to "." or ",".'
            raise cells.refusal(role, pc.index(grouped, True).as_py(), problem)
    return None
