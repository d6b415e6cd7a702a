"""Labels for topics: a few terms that set each apart, short enough to head a shelf."""

import html
import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from math import log

from recsys.compute.arrays import Ints
from recsys.dataset.catalogue import Catalogue
from recsys.ranking.alike_titles import FILLERS

READ = 100  # of a topic's most liked items
FRONT = 10  # of those, which a shelf shows, and which count for a third
BEST_KNOWN = 5  # of those, with which the label must agree
LONGEST = 45  # characters, unless more is needed to tell two labels apart
FEWEST = 3  # items that have a term
CONSIDERED = 200  # of a topic's best terms
# The share of a topic that must have a term of each kind, and what the kind counts.
KINDS = {
    "category": (0.18, 1.3),
    "years": (0.55, 0.8),
    "brand": (0.2, 1.0),
    "tag": (0.08, 1.0),
    "word": (0.08, 0.8),
}
LIFT = 1.3  # by which that share must exceed the term's share of all topics
WEAKEST = 0.45  # of the best term's score, for a further one
PHRASE = 1.4  # what two or three words count, as against one
AMONG_CATEGORIES = 2  # times their share, for tags and words: a category makes a better heading
_EMPTY = FILLERS | {"best", "new", "set", "pack", "design"}  # words that could head no shelf
# And those that could only begin a phrase.
_VAGUE = re.compile("red|pink|blue|green|white|black|ivory|cream|silver|gold|small|large|assorted")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")
# A run of katakana is a word. In Han, Thai and Lao any few characters may be; hiragana are grammar.
_KATAKANA = re.compile("[\u30a1-\u30fa\u30fc]{2,}")
_UNDIVIDED = re.compile("[\u0e00-\u0eff\u3400-\u9fff]+")

Term = tuple[str, str]  # a kind, and the words in lower case


@dataclass(frozen=True)
class _Trait:
    kind: str
    text: str
    score: float
    holders: frozenset[int]


_MORE = _Trait("word", "More", 0, frozenset())


def topic_labels(members: Sequence[Ints], likes: Ints, catalogue: Catalogue) -> list[str]:
    """All distinct. `members` are each topic's items that may be shown, most liked first."""
    spellings: dict[Term, str] = {}
    holders = [_holders(catalogue.rows(own[:READ]), spellings) for own in members]
    shares = []
    for own, held in zip(members, holders, strict=True):
        weights = _weights(likes[own[:READ]])
        shares.append({term: sum(weights[k] for k in rows) for term, rows in held.items()})
    usual = Counter[Term]()
    for own_shares in shares:
        usual.update(own_shares)

    def traits(topic: int) -> Iterator[_Trait]:
        categorised = any(kind == "category" for kind, _ in shares[topic])
        for term, share in shares[topic].items():
            (least, worth), rows = KINDS[term[0]], holders[topic][term]
            if categorised and term[0] in ("tag", "word"):
                least *= AMONG_CATEGORIES
            lift = share * len(members) / usual[term] if len(members) > 1 else 2
            if share >= least and lift >= LIFT and _agrees(term[0], rows, len(members[topic])):
                phrase = PHRASE if term[0] == "word" and " " in term[1] else 1
                score = worth * phrase * share * log(lift)
                yield _Trait(term[0], spellings[term], score, frozenset(rows))

    labels: dict[str, str] = {}  # by their lower case
    for topic, own in enumerate(members):
        title = next(iter(catalogue.titles.iloc[own[:1]][catalogue.titled[own[:1]]]), "")
        best = sorted(traits(topic), key=lambda t: (-t.score, -len(t.text)))[:CONSIDERED]
        ways = _ways([*_specific(best)], title, topic + 1, min(len(own), BEST_KNOWN))
        label = next(way for way in ways if way.casefold() not in labels)
        labels[label.casefold()] = label
    return list(labels.values())


def _weights(likes: Ints) -> list[float]:
    """They add up to 1."""
    roots = likes**0.5
    weights = 2 * roots / roots.sum()
    weights[:FRONT] += roots[:FRONT] / roots[:FRONT].sum()
    return [*(weights / 3).tolist()]


def _agrees(kind: str, rows: set[int], size: int) -> bool:
    """Years speak for all of a shelf, so only one of the best known may lack them."""
    if len(rows) < min(FEWEST, size):
        return False
    if kind == "years":
        return len(set(range(min(BEST_KNOWN, size))) - rows) <= 1
    return min(rows) < (BEST_KNOWN if kind == "category" else 2 * FRONT)


def _specific(traits: list[_Trait]) -> Iterator[_Trait]:
    """Less the words whose items mostly have a longer term: "Bag", beside "Lunch Bag"."""
    words = [(f" {t.text.casefold()} ", t) for t in traits if t.kind == "word"]
    for trait in traits:
        own = trait.text if _UNSPACED.match(trait.text) else f" {trait.text.casefold()} "
        longer = (other.holders for text, other in words if own in text and other is not trait)
        covered = len(frozenset().union(*longer)) / len(trait.holders)
        if trait.kind != "word" or covered < 0.5:
            yield trait


def _ways(traits: list[_Trait], title: str, topic: int, shown: int) -> Iterator[str]:
    """Labels from the best to the last resort. `shown` is the number of best-known items."""
    chosen = _choose(traits)
    label = _worded(chosen)
    if named := [trait.holders for trait in chosen if trait.kind != "years"]:
        if 2 * len(set(range(shown)).difference(*named)) > shown:  # it names too few of them
            label = _worded([*_choose(chosen, _MORE), _MORE])
        yield label
        for trait in traits:
            narrower = len(trait.holders) < max(len(other.holders) for other in chosen)
            repeats = trait.kind == "years" or any(_share_a_word(trait, t) for t in chosen)
            if narrower and not repeats:
                yield f"{label}: {_worded([trait])}"
    if title:
        yield f"{label}, like {_short(title)}" if label else f"Like {_short(title)}"
    yield from (f"{label or 'Topic'} {number}" for number in count(topic))


def _holders(rows: Catalogue, spellings: dict[Term, str]) -> dict[Term, set[int]]:
    """The rows that have each term. It notes how each term was first written."""
    holders, matrix = defaultdict[Term, set[int]](set), rows.categories
    names = rows.category_names[matrix.indices].tolist()
    columns = rows.titles.where(rows.titled, ""), rows.descriptions, rows.brands, rows.years
    for row, details in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        for kind, text in _terms(names[matrix.indptr[row] : matrix.indptr[row + 1]], *details):
            spellings.setdefault(term := (kind, text.casefold()), text)
            holders[term].add(row)
    decades = sorted(term for term in holders if term[0] == "years")
    for first, second in pairwise(decades):
        if int(second[1][:-1]) - int(first[1][:-1]) == 10:
            term = "years", f"{first[1]}–{second[1]}"
            holders[term], spellings[term] = holders[first] | holders[second], term[1]
    return holders


def _terms(
    categories: list[str], title: str, description: str, brand: str, year: float
) -> Iterator[tuple[str, str]]:
    for path in categories:
        yield from (("category", level.strip()) for level in path.split(" > "))
    if year >= 1000:
        yield "years", f"{int(year) // 10 * 10}s"
    if not brand.isdecimal() and brand:
        yield "brand", brand
    title = re.sub(
        r"\(.*?\)|\[.*?\]", ",", html.unescape(title.lower() if title.isupper() else title)
    )
    yield from (("word", words) for words in _phrases(title))
    for part in re.split(r"[,;\n|]", description[:400]):  # Short parts are a list of tags.
        if part.strip() and len(part.split()) <= 3 and part.strip()[0].isalpha():
            yield "tag", part.strip()
        else:
            yield from (("word", words) for words in _phrases(part))


def _phrases(text: str) -> Iterator[str]:
    """Runs of up to three words; runs of characters in a script without spaces."""
    yield from _KATAKANA.findall(text)
    for part in _UNDIVIDED.findall(text):
        yield from (part[at : at + n] for n in range(2, 7) for at in range(len(part) - n + 1))
    run: list[str] = []
    for word in re.findall(r"[^\s.,:;!?/&()\"]+|\S", _UNSPACED.sub(",", text)):
        if len(word) < 3 or not word[0].isalpha() or word.casefold() in _EMPTY:
            run = []
            continue
        run = [*run[-2:], word]
        if not _VAGUE.fullmatch(word.casefold()):
            yield from (" ".join(run[first:]) for first in range(len(run)))


def _choose(traits: list[_Trait], *last: _Trait) -> list[_Trait]:
    """The first few that fit. One that repeats a word, or covers the same items, adds nothing."""
    chosen: list[_Trait] = []
    for trait in traits:
        named = [other for other in chosen if other.kind != "years"]
        if trait.kind == "years":
            is_new = len(named) == len(chosen)
        else:
            strong = not named or trait.score >= WEAKEST * named[0].score
            is_new = (
                strong and len(named) < 3 - len(last) and not any(_echoes(trait, t) for t in named)
            )
        if is_new and len(_worded([*chosen, trait, *last])) <= LONGEST:
            chosen.append(trait)
    return chosen


def _echoes(trait: _Trait, other: _Trait) -> bool:
    inside = len(trait.holders & other.holders) / min(len(trait.holders), len(other.holders))
    most = 0.9 if trait.kind == other.kind == "category" else 0.7
    siblings = not inside and " " in trait.text and " " in other.text  # Lunch Bag, Jumbo Bag
    return inside > most or (_share_a_word(trait, other) and not siblings)


def _share_a_word(trait: _Trait, other: _Trait) -> bool:
    """By its first letters, which a plural has too."""
    words, others = ({w[:4] for w in t.text.casefold().split()} - {"&"} for t in (trait, other))
    return bool(words & others)


def _worded(traits: list[_Trait]) -> str:
    """Such as "1990s Action, Thriller & Crime"."""
    years = [trait.text for trait in traits if trait.kind == "years"]
    names = [_capitalised(trait.text) for trait in traits if trait.kind != "years"]
    last = ", " if any(" & " in name for name in names) else " & "
    return " ".join([*years, last.join(filter(None, [", ".join(names[:-1]), *names[-1:]]))]).strip()


def _capitalised(text: str) -> str:
    return string.capwords(text) if text.islower() or (text.isupper() and len(text) > 4) else text


def _short(title: str) -> str:
    return title if len(title) <= LONGEST else title[:LONGEST].rsplit(" ", 1)[0] + "…"
