"""The parts of a pair's score as SQL, from the rows `own` of a user and `other` of an item.

Dot products are written out term by term: Postgres runs that many times as fast as a sum over
unnested arrays. recsys/pages/profiles.py is the same in NumPy.
"""

TASTE, CONTENT, TERMS, ZERO, BEND = 64, 96, 12, 64, 2.6
SPELLINGS = {
    "postgresql": {
        "byte": "get_byte({}, {})",
        "greatest": "greatest",
        "link": "last.weight::float8 * other.score",
    },
    "sqlite": {
        "byte": "unicode(substr({}, {} + 1, 1))",
        "greatest": "max",
        "link": "json_extract(own.link_weights, last.fullkey)"
        " * json_extract(links.score, other.fullkey)",
    },
}


def parts(dialect: str) -> dict[str, str]:
    spelled = SPELLINGS[dialect]
    byte = spelled["byte"].format

    def bent(name: str, strength: str) -> str:
        positive = f"{spelled['greatest']}({strength}, 0)"
        return f"own.{name}_weight * {BEND} * (1 - {BEND} / ({BEND} + {positive}))"

    def vectors(name: str, width: int) -> str:
        terms = [f"{byte(f'own.{name}', k)} * {byte(f'other.{name}', k)}" for k in range(width)]
        dot = f"{_sum(terms)} - own.{name}_bias - other.{name}_bias"
        strength = f"({dot}) * own.{name}_scale * other.{name}_scale"
        known = f"own.{name}_scale > 0 AND other.{name}_scale > 0"
        return f"CASE WHEN {known} THEN {bent(name, strength)} ELSE 0 END"

    def linked(name: str, kind: str) -> str:
        return bent(name, f"sum(CASE WHEN {kind} THEN {spelled['link']} ELSE 0 END)")

    terms = [
        f"({byte('own.terms', k)} - {ZERO}) * ({byte('other.terms', k)} - 1)" for k in range(TERMS)
    ]
    return {
        "taste_part": vectors("taste", TASTE),
        "content_part": vectors("content", CONTENT),
        "links_part": linked("links", "NOT by_words"),
        "words_part": linked("words", "by_words"),
        "terms_part": f"{_sum(terms)} * own.terms_scale + own.terms_base",
    }


def _sum(terms: list[str]) -> str:
    """As a balanced tree, since both databases limit the depth of an expression."""
    half = len(terms) // 2
    return f"({_sum(terms[:half])} + {_sum(terms[half:])})" if half else terms[0]
