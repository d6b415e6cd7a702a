"""The one rule against silent misreading: what could change the meaning of a table's rows is
either understood, or stops the load and names the setting that settles it."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from recsys.data.cells import Cells, label, listed, quote
from recsys.data.columns import (
    Choices,
    Sample,
    all_match,
    describes,
    filled,
    ignored_columns,
    plain,
    words,
)
from recsys.data.event_words import status_of
from recsys.data.roles import DATE, ITEM, KIND, RATING, SESSION, TIME, USER, Roles
from recsys.data.values import Counts, numbers_among
from recsys.errors import BadData

FEW = 30  # distinct words, beyond which a column is no set of codes
MANY_RATINGS, MANY_ITEMS, MANY_USERS = 50, 10, 10
BUSIER = 10  # times as many sessions as any other user has
UNRATED_SHARE = 0.1  # of the rows, from which another column may hold their ratings

# What a row's word says: that it counts; that it counts less; that it counts against.
_FOR = (
    "purchase|order|buy|bought|paid|complete|fulfill?|shipp?|deliver|approve|publish|active|success"
    "|confirm|rat(e|ing)|review|like|transaction|checkout|play|watch|process|dispatch|accept"
)
_LESS = "view|click|cart|wish(list)?|save|impression|pv|fav|favou?rite|share|pending|love|meh"
_AGAINST = (
    "dislike|refund|return|cancell?(ation)?|remove|delete|reject|spam|hide|hidden|un(like|follow)"
    "|fail|void|skipp?|block|chargeback|decline|abandon|hate|negative|flagg?"
)
# Words in the names of columns: for what happened, for when, and for what cannot matter.
_HAPPENING = "event|action|status|behaviou?r|interaction|activity|verb|reaction|sentiment"
_OPINION = "rating|star|score|vote|grade"
_OF_A_REVIEW = "helpful(ness)?|useful|funny|cool"
_SHIPPING = "fulfill?ment|shipping|shipment|delivery"
_DATES = "date|dat|datum|dt|timestamp"
_NUMBERS = (
    "id|uuid|key|code|no|nr|number|index|unnamed|sku|isbn|zip|postcode|phone|lat|lon|latitude"
    "|longitude|price|cost|amount|total|subtotal|revenue|discount|tax|taxe|shipping|quantity|qty"
    "|unit|avg|average|mean|age|year|month|week|weekday|day(?!s)|hour(?!s)|^time$|store|channel"
    "|session|version|sales|profit|fee|gift|line|position|verified"
)
_TEXTS = (
    "name|username|title|text|description|comment|summary|review|url|email|address|country|city"
    "|region|language|locale|currency|device|platform|browser|os|agent|source|medium|campaign"
    "|page|referrer|ip|category|categorie|genre|tag|brand|size|colou?r|gender|payment"
    "|body|headline|note|coupon|promo|mode|method|origin|warehouse|segment|province|carrier|vendor"
)
_MEASURE = r"[-+−]?\d[\d.,]*\s*(%|(/|out of)\s*\d+|stars?)?|[★☆⭐*\s\ufe0f]+|=.+"
_VERDICT = "(very )?(good|bad|great|poor|excellent|terrible|awful|positive|negative|meh)"
_TRUE = r"true|t|yes|y|1(\.0*)?"
_FALSE = r"false|f|no|n|0(\.0*)?"


def check_columns(
    sample: Sample, found: Mapping[str, str], roles: Roles, settings: Choices, origin: str
) -> None:
    """Raises if a chosen column looks wrong, or one that is left out may matter.

    It applies to any kind of table that has users.
    """
    if all(role.name != USER.name for role in roles):
        return
    if USER.name not in found and SESSION.name not in found:
        raise BadData(
            f"{origin} has no user id and no session among its columns ({listed(sample)}). "
            "Name one with files.user_column or files.session_column."
        )
    unset = {role.name for role in roles if getattr(settings, role.setting) is None}
    unset -= {KIND.name} if getattr(settings, "kind", None) else set()
    for role in (role for role in (USER, ITEM) if role.name in found):
        values = filled(sample[found[role.name]])
        events = len(values) > 1 and all_match(_any_of(), [*map(words, values)])
        dates = found[role.name].startswith("column ") and all_match(DATE, values)
        if role.name in unset and (events or dates):
            raise BadData(
                f"{_named(found[role.name], sample, origin)}, which look like "
                f"{'events' if events else 'times'}, not {label(role.name)}s. "
                f"Name the right column with files.{role.setting}."
            )
    if KIND in roles and USER.name in found and getattr(settings, "guest_id", None) is None:
        _check_for_a_guest_id(sample, found, origin)
    ratings = sample.get(found.get(RATING.name, ""), [""])
    if RATING.name in unset and _is_an_average(filled(ratings), sample, found):
        raise BadData(
            f"{_named(found[RATING.name], sample, origin)}, always the same for one item, as an "
            "average is. Name the users' own ratings with files.rating_column, which may be this "
            'column, or set it to "" if each row is a like.'
        )
    unrated = sum(not filled([rating]) for rating in ratings) > UNRATED_SHARE * len(ratings)
    wanted = unset.difference(found) | (unset & {RATING.name} if unrated else set())
    settled = (*found.values(), *ignored_columns(list(sample), settings))
    doubts = {
        name: doubt
        for name in sample
        if name not in settled and (doubt := _doubt(name, sample, found, wanted, KIND in roles))
    }
    for name, doubt in doubts.items():
        others = [other for other in doubts if other != name]
        more = f" Also in doubt: {listed(others)}." if others else ""
        raise BadData(
            f"{_named(name, sample, origin)}, {doubt}, or leave the column out with "
            f"files.ignore_columns={quote(name)}.{more}"
        )


def check_markers(ratings: Counts, cells: Cells) -> None:
    """Raises for a value that stands apart from the scale, as a marker for "not rated" does."""
    values, counts = numbers_among(ratings)
    if len(values) < 2 or values[-1] <= 2:
        return
    low = counts[(values > 0) & (values <= values[-1] / 5)].sum()
    crowded = counts[0] > max(1, 2 * low + min(2, counts.sum() / 4))
    gap = values[-1] >= max(99, 5 * values[-2]) or (
        values[-2] <= 5 and counts.sum() >= MANY_RATINGS
    )
    if values[0] < 0 <= values[1] or (values[0] == 0 and crowded):
        at = 0
    elif gap and values[-2] >= 1 and re.fullmatch("9+|255", f"{values[-1]:g}"):
        at = -1
    else:
        return
    rest = np.delete(values, at)
    raise BadData(
        f"{cells.origin}: column {quote(cells.headers[RATING.name])} holds {values[at]:g} in "
        f"{counts[at]:,} of {counts.sum():,} ratings, and the others run from {rest[0]:g} to "
        f'{rest[-1]:g}. If {values[at]:g} means "not rated", set files.unrated={values[at]:g}, and '
        'each such row counts as a like. If it is a rating, set files.unrated="".'
    )


def _check_for_a_guest_id(sample: Sample, found: Mapping[str, str], origin: str) -> None:
    """Some shops give all guests the id 0, which would make them one very busy customer."""
    users = sample[found[USER.name]]
    visits = zip(users, sample.get(found.get(SESSION.name, ""), range(len(users))), strict=True)
    busiest = Counter(user for user, _ in set(visits) if user).most_common(MANY_USERS)
    if len(busiest) < MANY_USERS:
        return
    (user, most), (_, second) = busiest[:2]
    if user in ("0", "-1") and most >= BUSIER * second:
        raise BadData(
            f"{origin}: the user {user} is far busier than any other. If that id stands for "
            f'guests, set files.guest_id={user}. If it is one person, set files.guest_id="".'
        )


def _doubt(
    name: str, sample: Sample, found: Mapping[str, str], wanted: set[str], events: bool
) -> str | None:
    """Why a column that is left out may matter, if it may. `wanted` are the unfilled roles."""
    values, called = filled(sample[name]), words(name)
    if not values:
        return None
    all_against = len(values) == 1 and (_has(_AGAINST, words(values[0])) or values[0] == "-1")
    if not all_against and any(describes(key, name, sample, found) for key in _keys(found)):
        return None
    rated = RATING.name in found and RATING.name not in wanted
    if _tells_what_happened(called, values, rated) or (not events and _takes_back(called, values)):
        if not events:
            return (
                "so some rows may be no likes. Load it as events, with --events, or keep only the "
                "rows that count"
            )
        if not _has(_SHIPPING, called) and any(status_of(v) != "purchase" for v in values):
            return "which may matter. Name it in files.kind_column or files.status_column"
    times = [value for value in values[:100] if all_match(TIME.looks, [value])]
    mostly = 2 * len(times) > len(values[:100])
    if _has(_DATES, called) or (
        mostly and (all_match(DATE, times) or not all_match(TIME.unlike, [called]))
    ):
        return "which may be the times. Name it in files.time_column" * (TIME.name in wanted)
    if events:
        return _doubt_among_events(name, values, sample, found, wanted)
    if RATING.name in wanted and _may_be_opinions(name, values, sample, found):
        return (
            "which may say how much each item was liked; without it, a row counts as a like. "
            "Name it in files.rating_column"
        )
    return None


def _doubt_among_events(
    name: str, values: list[str], sample: Sample, found: Mapping[str, str], wanted: set[str]
) -> str | None:
    called = words(name)
    may_be_ids = re.search(r"\b(id|uuid|key|no|number)$", called) or not _has(_NUMBERS, called)
    may_be_users = len(values) > 1 and may_be_ids and not _has(_TEXTS, called)
    if USER.name in wanted and may_be_users and describes(SESSION.name, name, sample, found):
        return "which may be the users. Name it in files.user_column"
    is_rating = any(re.fullmatch(pattern, plain(name)) for pattern in RATING.spellings)
    unexplained = KIND.name in wanted and "quantity" not in found
    if (is_rating or unexplained) and _may_be_opinions(name, values, sample, found):
        return (
            "which may say how much each item was liked. Load ratings with --ratings, or name a "
            "column of kinds in files.kind_column"
        )
    return None


def _keys(found: Mapping[str, str]) -> list[str]:
    return [role.name for role in (USER, ITEM) if role.name in found]


def _takes_back(called: str, values: list[str]) -> bool:
    """Whether it is a sum or a flag by which some rows were refunded, or never counted."""
    if _has("refund|return", called) and all_match(_MEASURE, values):
        return not all_match("[0.,]+", values)
    if re.fullmatch("(line |order )?(amount|total|price|revenue)", called):
        return any(re.match(r"[-−(]\D?[0.,]*[1-9]", value) for value in values)
    is_flag = _has("approve|publish|paid|visible", called) and all_match(
        f"{_TRUE}|{_FALSE}", values
    )
    return is_flag and not all_match(_TRUE, values)


def _tells_what_happened(called: str, values: list[str], rated: bool) -> bool:
    if _has("quantity|qty|unit", called):
        returned = r"0*[1-9]" if _has(_AGAINST, called) else r"[-−(]0*[1-9]"
        return any(re.match(returned, value) for value in values)
    if _has(_AGAINST, called) and all_match(f"{_TRUE}|{_FALSE}|{TIME.looks}", values):
        return not all_match(_FALSE, values)  # as is_deleted and cancelled_at
    said = [words(value) for value in values]
    if len(values) > FEW or all_match(_any_of(_FOR), said) or all_match(TIME.looks, values):
        return False
    if rated and _has("sentiment|reaction", called):  # The rating outranks it.
        return False
    detail = re.search(r"\b((?<!status )(?<!type )id|value|time|date)$", called)
    named = _has(_HAPPENING, called) and not detail
    if not named and _has(f"{_NUMBERS}|{_TEXTS}", called):
        return False
    # Beside a rating, several words are more likely a title or a remark than a code.
    short = [value for value in said if value.count(" ") < (1 if rated and not named else 4)]
    if len(values) == 1:
        return any(_has(_AGAINST, value) for value in short)
    return named or any(_has(f"{_FOR}|{_LESS}|{_AGAINST}", value) for value in short)


def _may_be_opinions(
    name: str, values: list[str], sample: Sample, found: Mapping[str, str]
) -> bool:
    """Whether it holds numbers, booleans or a few words that its name does not explain."""
    called, is_unique = words(name), len(values) == len(sample[name])
    if RATING.name in found and _has(_OF_A_REVIEW, called):
        return False
    agreeing = _FALSE if _has(_AGAINST, called) else _TRUE
    on_a_scale = (  # as number_of_stars is, unlike rating_id
        _has(_OPINION, called)
        and all_match(r"-?(10|\d)([.,][05]0*)?", values)
        and not _has("avg|average|mean" + "|id" * is_unique, called)
    )
    if (_has(_NUMBERS, called) and not on_a_scale) or all_match(agreeing, values):
        return False
    if all_match(f"{_MEASURE}|{_TRUE}|{_FALSE}", values):
        first = values[:50]
        counts_rows = first in ([str(n + start) for n in range(len(first))] for start in (0, 1))
        is_index = name == "column 1" or called == "row" or len(first) > FEW  # as a frame's
        return not (counts_rows and is_index)
    if 2 * sum(all_match(_VERDICT, [value]) for value in values) > len(values) > 1:
        return True
    are_regions = all(re.fullmatch("[A-Z]{2}", value) for value in values) and called == "state"
    if _has(_TEXTS, called) or are_regions or all_match(_any_of(_FOR), [*map(words, values)]):
        return False
    for key in _keys(found):
        ids = sample[found[key]]
        if len(set(zip(ids, sample[name], strict=True))) == len(set(ids)) < len(ids):
            return False
    return 1 < len(values) <= FEW and len(values) < sum(map(bool, sample[name]))


def _is_an_average(values: list[str], sample: Sample, found: Mapping[str, str]) -> bool:
    if len(values) < 2:
        return False
    name, items = found[RATING.name], sample[found[ITEM.name]]
    if any(re.fullmatch(r"\d+[.,]\d*[1-46-9]\d*", value) for value in values):
        # Ratings between the half steps hardly ever agree by chance.
        pairs = set(zip(items, sample[name], strict=True))
        rows = set(zip(items, sample[found[USER.name]], strict=True))
        return len(pairs) == len(set(items)) < len(rows)
    # People may well agree that a few items are good and a few bad.
    verdicts = len(values) == 2 and len(set(items)) < MANY_ITEMS
    return not verdicts and describes(ITEM.name, name, sample, found)


def _any_of(stems: str = f"{_FOR}|{_LESS}|{_AGAINST}") -> str:
    return rf"((add )?to )?({stems})(e?d|s|ing)?"


def _has(stems: str, text: str) -> bool:
    return bool(re.search(rf"\b{_any_of(stems)}\b", text.replace("addto", "")))


def _named(name: str, sample: Sample, origin: str) -> str:
    values = filled(sample[name])
    shown = f"{listed(values[:6])}{' and more' * (len(values) > 6)}"
    column = name if re.fullmatch(r"column \d+", name) else f"column {quote(name)}"
    return f"{origin}: {column} holds {shown}"
