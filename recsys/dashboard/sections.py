"""What the report and Superset both say above their charts, so that each label stands alone.

A word after `$` is a column of the view `dashboard_nouns`: a shop reads "purchases" for `$likes`.
"""

from collections.abc import Mapping
from string import Template

INTRODUCTIONS = {
    "experiment": "An experiment deals users at random to variants, so only it can tell what the"
    " lists cause. The first variant is the control, and a lift is the gain for each user over it."
    " It allows for users' pasts and for huge orders, as the plain averages do not. Its range holds"
    " the true lift with 95% confidence, however often you look. The blend is the usual mix of all"
    " models. The setting [experiment] starts one.",
    "worked": "Of the $likes that came after a run, how many were in the top 10 that it gave that"
    " user? The popular list is the same for everyone, less what each had already. This shows that"
    " the lists predict, not that they cause. It takes a second run, and a run with fewer than 30"
    " users is not drawn.",
    "good": "Each run hides some $likes from its models, and scores how near the top of a list they"
    " come: from 0, never in the top 10, to 1, always first (nDCG@10). A baseline shows everyone"
    " the same items, so it is the score to beat. A model alone is one part of what users see."
    " A score of fewer than 30 users is not drawn. An experiment's variants are not scored.",
    "personal": "The less two users' top 10s have in common, the more personal they are. The"
    " commonest item is the one that is in the most of them. An experiment's variants count only"
    " among the most recommended.",
    "shown": "What fills the lists, beside what people $liked. An item counts in each of its"
    " categories. The best-known items are those with the most $history. In an experiment, each"
    " user counts with their variant's list.",
    "healthy": "A run is one training of the models. One that fails, or that the quality gate"
    " rejects, leaves the last good one live.",
    "user": "Pick a user in the filter above, or type any id, and choose Apply. Until then, the"
    " tables start with the first user. A triangle marks one that stops at 100 rows. This tab needs"
    " the grant on single users' data.",
}


def worded(text: str, nouns: Mapping[str, str]) -> str:
    """`$Likes` starts with a capital."""
    capitals = {name.capitalize(): noun.capitalize() for name, noun in nouns.items()}
    return Template(text).substitute(nouns, **capitals)
