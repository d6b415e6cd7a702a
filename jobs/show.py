from typing import TYPE_CHECKING, Annotated

import typer

import recsys

from .job import Count, Job, command
from .tables import Table, named

if TYPE_CHECKING:
    from recsys.pipelines.browse import Shown


@command
def show(
    job: Job, user: Annotated[str, typer.Argument(help="A user's id.")], n: Count = 10
) -> None:
    """What a user liked, beside what is recommended, and why."""
    shown = recsys.show(job.settings(), user, n)
    job.report(shown, *tables_of(shown))


def tables_of(shown: "Shown") -> list[Table | str]:
    likes = [
        {
            "item": row["item_id"],
            "title": row["title"],
            "rating": None if row["rating"] is None else f"{row['rating']:g}",
            "when": row["rated_at"],
        }
        for row in shown.likes
    ]
    entries = [
        {
            "rank": row["rank"],
            "item": row["item_id"],
            "title": row["title"],
            "reason": row["reason"],
            "because of": named(row["because_item_id"], row["because_title"]),
        }
        for row in shown.recommendations
    ]
    again = [
        {"rank": row["rank"], "item": row["item_id"], "title": row["title"]}
        for row in shown.buy_again
    ]
    hint = (
        []
        if entries
        else ["No item is left, or the user is new: `recsys refresh` gives new users a list."]
    )
    return [
        Table(f"User {shown.user_id} {'liked or bought' if again else 'liked'}, lately", likes),
        Table("Recommended", entries),
        *hint,
        *([Table("Buy again", again)] if again else []),
    ]
