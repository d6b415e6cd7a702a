"""Turns superset.yaml into the zip that Superset's "Import dashboards" reads (format 1.0.0)."""

import io
import re
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

import yaml

from recsys.dashboard.sections import INTRODUCTIONS, worded
from recsys.db.addresses import SupersetAddress
from recsys.db.dashboard_views import Column, View, unlike_markup

Config = dict[str, Any]

NAMESPACE = uuid.UUID("5d0c8a1e-7b52-4f0e-9a53-6a1f4c2be8d7")
LINE_LENGTH = 150  # letters across the dashboard, on a laptop
OWN_KEYS = ("name", "width", "view", "values", "only")
# Superset strips what looks like a tag from these, even where it is told not to render HTML.
USERS_TEXT = ("title", "why", "label", "category", "error", "detail")


def bundle(address: SupersetAddress, views: Mapping[str, View], nouns: Mapping[str, str]) -> bytes:
    """`nouns` is the row of `dashboard_nouns`."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, config in _Bundle(address, views, nouns).files():
            text = yaml.safe_dump({**config, "version": "1.0.0"}, sort_keys=False)
            archive.writestr(f"recsys/{path}.yaml", text)
    return packed.getvalue()


class _Bundle:
    def __init__(
        self, address: SupersetAddress, views: Mapping[str, View], nouns: Mapping[str, str]
    ) -> None:
        self.address, self.name, self.schema = address.url, address.name, address.schema
        self.views, self.nouns = views, nouns
        self.text = worded(files(__package__).joinpath("superset.yaml").read_text("utf-8"), nouns)
        self.design = yaml.safe_load(self.text)
        self.tabs = self.design["tabs"]
        self.charts = [c for rows in self.tabs.values() for row in rows for c in row["charts"]]

    def files(self) -> Iterator[tuple[str, Config]]:
        yield "metadata", {"type": "Dashboard"}
        yield "databases/recsys", self._database()
        for view in dict.fromkeys([*(chart["view"] for chart in self.charts), "users"]):
            yield f"datasets/recsys/dashboard_{view}", self._dataset(view)
        for chart in self.charts:
            yield f"charts/{re.sub(r'[^A-Za-z0-9]+', '_', chart['name'])}", self._chart(chart)
        yield "dashboards/recsys", self._dashboard()

    def _uuid(self, *path: str) -> str:
        """The same for each export of one schema, so that a second import adds no copies."""
        return str(uuid.uuid5(NAMESPACE, "\n".join([self.name, *path])))

    def _part_uuid(self, kind: str, name: str) -> str:
        """Superset updates no chart or dataset that it knows, so a new design gets new ids."""
        return self._uuid(self.schema, kind, name, self.text)

    def _database(self) -> Config:
        return {
            "uuid": self._uuid(),
            "database_name": self.name,
            "sqlalchemy_uri": self.address,
            **dict.fromkeys(["expose_in_sqllab", "allow_dml", "allow_csv_upload"], False),
            "extra": {},
        }

    def _dataset(self, short_name: str) -> Config:
        view = self.views[f"dashboard_{short_name}"]
        own = {column.name: column for column in view.columns}
        expressions = {name: unlike_markup(name) for name in own if name in USERS_TEXT}
        expressions |= self.design["expressions"].get(short_name, {})
        added = [Column(name, "TEXT", None) for name in expressions if name not in own]
        columns = [
            {
                "column_name": column.name,
                "verbose_name": self.design["labels"].get(
                    column.name, column.name.replace("_", " ").capitalize()
                ),
                "type": column.type,
                "is_dttm": (column.type or "").startswith("TIMESTAMP"),
                "description": column.comment,
                "expression": expressions.get(column.name),
            }
            for column in (*view.columns, *added)
        ]
        return {
            "uuid": self._part_uuid("dataset", short_name),
            "database_uuid": self._uuid(),
            "schema": self.schema,
            "table_name": f"dashboard_{short_name}",
            "sql": self._query(short_name),
            "description": view.comment,
            "cache_timeout": -1,  # never: the views are quick, and change at every run
            "columns": columns,
            "metrics": [],
        }

    def _query(self, short_name: str) -> str | None:
        """What stands in for the view on Postgres, if anything does."""
        query: str | None = self.design["postgres_queries"].get(short_name)
        is_postgres = self.address.startswith("postgres")
        return query.format(schema=f'"{self.schema}"') if query and is_postgres else None

    def _chart(self, chart: Config) -> Config:
        params = {key: value for key, value in chart.items() if key not in OWN_KEYS}
        if "all_columns" in params and "ratings" not in self.nouns["history"]:
            params["all_columns"] = [name for name in params["all_columns"] if name != "rating"]
        simple = {"expressionType": "SIMPLE"}
        params["adhoc_filters"] = [
            {**simple, "clause": "WHERE", **self.design["filters"][name]}
            for name in chart.get("only", ())
        ]
        metrics = [
            {**simple, "aggregate": "MAX", "column": {"column_name": column}}
            | {"label": label, "hasCustomLabel": True}
            for label, column in chart.get("values", {}).items()
        ]
        is_number = chart["viz_type"] == "big_number_total"
        return {
            "uuid": self._part_uuid("chart", chart["name"]),
            "dataset_uuid": self._part_uuid("dataset", chart["view"]),
            "slice_name": chart["name"],
            "viz_type": chart["viz_type"],
            "params": params | ({"metric": metrics[0]} if is_number else {"metrics": metrics}),
        }

    def _dashboard(self) -> Config:
        layout = self._layout()
        users = self._part_uuid("dataset", "users")
        user_filter = {
            "id": "NATIVE_FILTER-user",
            "type": "NATIVE_FILTER",
            "name": "User",
            "description": "Pick a user, or type any user's id.",
            "filterType": "filter_select",
            "targets": [{"datasetUuid": users, "column": {"name": "user_id"}}],
            # It must be neither required nor preset: every tab would wait for it, and so for ever
            # where the role lacks the grant.
            "controlValues": {"multiSelect": False, "creatable": True},
            "defaultDataMask": {"extraFormData": {}, "filterState": {}, "ownState": {}},
            "cascadeParentIds": [],
            "scope": {"rootPath": layout["TABS-0"]["children"][-1:], "excluded": []},
        }
        place = self.name.partition("?")[0].rpartition("/")[2]
        if self.schema not in ("recsys", "main"):
            place += f".{self.schema}"
        return {
            "uuid": self._uuid(self.schema, "dashboard"),
            "dashboard_title": f"Recommendations ({place})",
            "published": True,
            "position": layout,
            "metadata": {
                "label_colors": self.design["colours"],
                "cross_filters_enabled": False,
                "filter_bar_orientation": "HORIZONTAL",
                "native_filter_configuration": [user_filter],
            },
        }

    def _layout(self) -> Config:
        """A tree, in which each part names its children and all its ancestors."""
        parts: Config = {"ROOT_ID": {"id": "ROOT_ID", "type": "ROOT", "children": []}}

        def add(parent: str, kind: str, **meta: Any) -> str:
            part = f"{kind}-{len(parts) - 1}"
            parents = [*parts[parent].get("parents", ()), parent]
            parts[part] = {
                "id": part,
                "type": kind,
                "children": [],
                "parents": parents,
                "meta": meta,
            }
            parts[parent]["children"].append(part)
            return part

        tabs, clear = add("ROOT_ID", "TABS"), {"background": "BACKGROUND_TRANSPARENT"}
        for title, rows in self.tabs.items():
            tab = add(tabs, "TAB", text=title)
            for row in rows:
                if "heading" in row:
                    add(tab, "HEADER", text=row["heading"], headerSize="MEDIUM_HEADER", **clear)
                if "introduction" in row:
                    text = worded(INTRODUCTIONS[row["introduction"]], self.nouns)
                    lines = -(-len(text) // LINE_LENGTH)
                    add(
                        add(tab, "ROW", **clear),
                        "MARKDOWN",
                        code=text,
                        width=12,
                        height=5 + 3 * lines,
                    )
                holder = add(tab, "ROW", **clear)
                for chart in row["charts"]:
                    add(
                        holder,
                        "CHART",
                        chartId=len(parts),  # Superset swaps it for its own, by the uuid
                        uuid=self._part_uuid("chart", chart["name"]),
                        sliceName=chart["name"],
                        width=chart["width"],
                        height=row["height"],
                    )
        grid = {"id": "GRID_ID", "type": "GRID", "children": [], "parents": ["ROOT_ID"]}
        return {**parts, "GRID_ID": grid, "DASHBOARD_VERSION_KEY": "v2"}
