"""A database as its user sees it: commands in, SQL out."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import psycopg
import pytest
import typer.testing
from recsys.jobs.main import app

from recsys import Settings
from recsys.data.sample import make_sample

RECSYS = Path(sys.executable).with_name("recsys")
QUICK = ("--set=user2vec.epochs=2", "--set=user2vec.window=5", "--set=user2vec.dimensions=16")

# Typer would build all commands again for each call.
typer.testing._get_command = cache(typer.testing._get_command)

postgres_only = pytest.mark.parametrize("kind", ["postgres"])
sqlite_only = pytest.mark.parametrize("kind", ["sqlite"])


@cache
def sample(users=150):
    """Made-up ratings and films. Copy them before a change."""
    return make_sample(users)


def recsys(*arguments, code=0):
    """Run a command in this process; the result has `stdout` and `stderr`."""
    result = typer.testing.CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


class Site:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.postgres = url.startswith("postgres")

    def settings(self, **more):
        return Settings(db=self.url, **more)

    def run(self, *arguments, code=0):
        return recsys(*arguments, "--db", self.url, code=code)

    def json(self, *arguments, code=0):
        return json.loads(self.run(*arguments, "--json", code=code).stdout)

    def refuses(self, *arguments, code):
        """The one line of a command's error."""
        (line,) = self.run(*arguments, "--quiet", code=code).stderr.splitlines()
        return line

    def spawn(self, *arguments, **options):
        """Start a command as a process of its own."""
        command = [RECSYS, *map(str, arguments), "--db", self.url]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, **pipes | options)

    def file(self, name, content):
        """Write text or a frame."""
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else content.to_csv(index=False))
        return path

    def load(self, ratings, items=None, *flags):
        more = [] if items is None else ["--items", self.file("movies.csv", items)]
        return self.json("load", "--ratings", self.file("ratings.csv", ratings), *more, *flags)

    def train(self, *flags, code=0):
        return self.run("train", *QUICK, *flags, code=code)

    def connect(self):
        """A connection that commits each statement, and finds the tables by their bare names."""
        if self.postgres:
            return psycopg.connect(
                self.url, autocommit=True, options="-c search_path=recsys,public"
            )
        return sqlite3.connect(self.url.removeprefix("sqlite:///"), 30, isolation_level=None)

    def sql(self, statement, *parameters):
        """Rows as tuples. Parameters are marked `?` on both databases."""
        with closing(self.connect()) as connection:
            if self.postgres:
                cursor = connection.execute(statement.replace("?", "%s"), parameters or None)
            else:
                cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def column(self, statement, *parameters):
        return [row[0] for row in self.sql(statement, *parameters)]

    def one(self, statement, *parameters):
        (value,) = self.column(statement, *parameters)
        return value

    def list_of(self, user):
        return self.column(
            "SELECT item_id FROM recommendations WHERE user_id = ? ORDER BY rank", user
        )
