"""One transaction on our tables, with the product's verbs in groups: `tx.runs.live()`."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING

import sqlalchemy as sa

from recsys.db.arrivals import Arrivals
from recsys.db.blocking import Blocking
from recsys.db.changes import Changes
from recsys.db.dashboard_views import DashboardViews
from recsys.db.database import Database
from recsys.db.encodings import Encodings
from recsys.db.erasure import Erasure
from recsys.db.events import Events
from recsys.db.experiments import Experiments
from recsys.db.inputs import Inputs
from recsys.db.lookups import Lookups
from recsys.db.placements import Placements
from recsys.db.results import Results
from recsys.db.runs import Runs
from recsys.db.state import State
from recsys.db.summaries import Summaries
from recsys.db.tables import Tables
from recsys.db.totals import Totals
from recsys.settings.section import IdType

if TYPE_CHECKING:
    import pyarrow as pa


class Transaction:
    """`db`, `tables` and `sql` are for the code that writes SQL: this package and the mirror."""

    def __init__(
        self, db: Database, tables: Tables, id_types: Mapping[str, IdType], sql: sa.Connection
    ) -> None:
        self.db, self.tables, self.id_types, self.sql = db, tables, id_types, sql
        self.settings = db.settings
        self.may_run_ddl = True  # such as for a scratch table, which is faster for many rows
        self.state = State(self)
        self.inputs = Inputs(self)
        self.events = Events(self)
        self.encodings = Encodings(self)
        self.changes = Changes(self)
        self.arrivals = Arrivals(self)
        self.placements = Placements(self)
        self.blocking = Blocking(self)
        self.runs = Runs(self)
        self.results = Results(self)
        self.summaries = Summaries(self)
        self.experiments = Experiments(self)
        self.totals = Totals(self)
        self.erasure = Erasure(self)
        self.lookups = Lookups(self)
        self.dashboard = DashboardViews(self)

    def __str__(self) -> str:
        return str(self.db)

    def now(self) -> datetime:
        """The time by the database's clock."""
        return self.sql.execute(sa.select(self.db.now())).scalar_one()

    def take_turn(self) -> None:
        """Wait for any other load or migration, and keep the next one waiting until the commit."""
        self.db.take_turn(self.sql)

    def insert(self, table: sa.Table, rows: "pa.Table") -> None:
        self.db.bulk.insert(self.sql, self.db.bulk.pack(table, rows))

    def view(self, name: str) -> sa.Table:
        return Tables(self.db, self.sql, [name])[name]
