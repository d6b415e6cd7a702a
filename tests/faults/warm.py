"""Importing this runs each command once, so that a fork of the process goes straight to work."""

import gc
import tempfile
from pathlib import Path

import sqlalchemy.dialects.postgresql.psycopg  # noqa: F401

from tests.faults.tiny import NEWCOMER, fill, rate
from tests.sites import Site

with tempfile.TemporaryDirectory() as folder:
    site = fill(Site(f"sqlite:///{folder}/recsys.db", Path(folder)))
    rate(site, NEWCOMER, 1)
    site.run("refresh", "--threads=1")
gc.freeze()
