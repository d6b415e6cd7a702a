"""What the words in a column of kinds or of statuses mean."""

import re
from collections.abc import Mapping

from recsys.data.columns import words

IGNORE = "ignore"
Meanings = Mapping[str, str]  # of words: a kind, or IGNORE

_LISTS = "(shopping)?(cart|basket|bag)|(wish|watch)(list)?|favou?rites?"
_KINDS = {
    "view": "(page)?view(ed|s)?|click(ed|s)?|read|open(ed)?|visit(ed)?|pv|browsed?|seen|select",
    "cart": f"add(ed)?(to)?({_LISTS})|(cart|basket|bag|wishlist)(ed|add|added)?|added|wish(ed)?"
    "|watchlist|saved?|fav|favou?rited?|bookmark(ed)?",
    "purchase": "purchase[ds]?|order(ed|s|completed|placed)?|buys?|bought|transaction|sale|paid"
    "|play(ed|s)?|watch(ed)?|listen(ed)?",
    "return": "(order)?(return|refund)(ed|s)?",
    "like": "like[ds]?|thumbs?up|upvoted?|👍",
    "dislike": "dislike[ds]?|thumbs?down|downvoted?|👎",
    IGNORE: f"(removed?|deleted?)(from)?({_LISTS})|({_LISTS})removed?|removed|impressions?",
}
# As a status, "purchase" says that the row stands, and "return" that it was refunded.
_STATUSES = {
    "purchase": "completed?|(un)?fulfill?ed|shipped|delivered|dispatched|sent|(in)?transit|invoiced"
    "|processing|processed|pending(payment)?|(on)?hold|authori[sz]ed|captured|confirmed|placed|new"
    "|open|closed|created|accepted|approved|success(ful)?|succeeded|ok|done|active|settled"
    "|partial(ly(paid|refunded|shipped|fulfill?ed))?",
    "return": "chargeback|chargedback|fullyrefunded",
    IGNORE: "(payment)?(failed|failure|declined)|cancell?(ed)?|void(ed)?|rejected|expired|abandoned"
    "|(checkout|auto)?draft|trash|deleted|fraud|test",
}
# "Product Viewed", "view_item" and WooCommerce's "wc-completed" say no more without these.
_FILLERS = r"\b(product|item|content|detail|details|page|video|movie|article|event|wc)\b"


def spelling_of(word: str) -> str:
    """`Add to Cart` and `add_to_cart` are one word, but 1 and -1 are two."""
    number = re.fullmatch(r"([-_]?)(\d+)(\.0+)?", word.strip())
    if number:
        return "-" * len(number[1]) + number[2]
    return words(word).replace(" ", "") or word.strip()


def kind_of(word: str) -> str | None:
    return _usual(word, _KINDS)


def status_of(word: str) -> str | None:
    return _usual(word, _STATUSES) or _usual(word, _KINDS)


def _usual(word: str, patterns: Mapping[str, str]) -> str | None:
    bare = re.sub(_FILLERS, "", words(word)).replace(" ", "") or word.strip()
    return next((kind for kind, said in patterns.items() if re.fullmatch(said, bare)), None)
