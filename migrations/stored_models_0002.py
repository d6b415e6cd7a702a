"""Revision 0002's conversion of stored models, which named their classes by module.

It rewrites their JSON description and copies their arrays, so it imports nothing that they name.
"""

import io
import json
import zlib
from contextlib import suppress
from typing import Any

import numpy as np
import sqlalchemy as sa

PART_BYTES = 16 << 20
# The tag of each class, and the reason that it had as a scorer.
CLASSES = {
    "recsys.models.known_users:KnownUsers": ("known-users/1", None),
    "recsys.models.lfm:Factors": ("lfm/1", "taste"),
    "recsys.models.lfm_sgd:CosineFactors": ("lfm-sgd/1", "taste"),
    "recsys.models.next_item:Chain": ("chain/1", "next"),
    "recsys.models.popularity:ItemScores": ("item-scores/1", None),
    "recsys.models.rated_together:Links": ("links/1", "taste"),
    "recsys.models.recent_taste:RecentTaste": ("recent/1", "taste"),
    "recsys.models.user2vec:Pool": ("user2vec/1", "similar_users"),
    "recsys.models.word2vec:Words": ("words/1", None),
}
REPLACED = (
    "recsys.pipelines.run.serving:Serving",
    "recsys.ranking.blend:Blend",
    "recsys.scale:Scale",
)


def convert_all(connection: sa.Connection) -> None:
    """A run whose models are damaged keeps them as they are, and its lists."""
    table = sa.table("run_models", sa.column("run_id"), sa.column("part"), sa.column("data"))
    for run_id in connection.scalars(sa.select(table.c.run_id).distinct()).all():
        own, data = table.c.run_id == run_id, None
        parts = connection.scalars(sa.select(table.c.data).where(own).order_by(table.c.part)).all()
        with suppress(Exception):
            data = converted(b"".join(parts))
        if data is not None:
            connection.execute(table.delete().where(own))
            for part, first in enumerate(range(0, len(data), PART_BYTES)):
                row = {"run_id": run_id, "part": part, "data": data[first : first + PART_BYTES]}
                connection.execute(table.insert(), row)


def converted(old: bytes) -> bytes:
    stream = io.BytesIO(old)
    description = Description(json.loads(np.lib.format.read_array(stream).tobytes()))
    description.add_run()
    description.rename_classes()
    new = io.BytesIO()
    np.save(new, np.frombuffer(json.dumps(description.nodes).encode(), np.uint8))
    new.write(stream.read())
    for array in description.new_arrays:
        np.save(new, array)
    new.write(zlib.crc32(new.getbuffer()).to_bytes(4))
    return new.getvalue()


class Description:
    """A list of nodes, which refer to earlier ones by their place."""

    def __init__(self, nodes: list[Any]) -> None:
        """A 0 is put first, for the fields that are new."""
        for node in nodes:
            if node[0] in ("tuple", "mapping", "sparse"):
                node[1] = (np.array(node[1], int) + 1).tolist()
            elif node[0] == "dataclass":
                node[2] = {name: at + 1 for name, at in node[2].items()}
        self.nodes: list[Any] = [["plain", 0.0], *nodes]
        self.new_arrays: list[np.ndarray] = []

    def add_run(self) -> None:
        run = self._fields(-1)
        scale, nightly = self._fields(run.pop("scale")), self._fields(run["nightly"])
        inputs = {name: self._input(at) for name, at in self._entries(nightly["scorers"]).items()}
        served = self._list(self._fields(run.pop("nightly")), self._fields(run.pop("fresh")))
        # A clock of one moment is enough to tell who has just rated.
        traits = self._object(
            "traits/1",
            moments=self._array(np.array([self.nodes[run.pop("newest")][1]], np.float64)),
            marks=self._array(np.zeros(1)),
            debuts=self._array(np.ones(len(self.nodes[run["items"]][1]), np.float32)),
        )
        blend = self._object(
            "blend/1",
            inputs=self._mapping(inputs),
            models=nightly["models"],
            popular=nightly["popular"],
            lists=self._mapping({"recommendations": served}),
            traits=traits,
            groups=self._plain(None),
        )
        no = self._plain(False)
        run["variants"] = self._plain(None)
        self._object("run/1", **run, **scale, blend=blend, browsing=no, with_guests=no)

    def rename_classes(self) -> None:
        for node in self.nodes:
            if node[0] == "dataclass" and node[1] in REPLACED:
                node[:] = "plain", None
            elif node[0] == "dataclass" and node[1] in CLASSES:
                node[1] = CLASSES[node[1]][0]
                node[2].pop("reason", None)
                if node[1] == "lfm/1":  # it knew no views or carts
                    node[2] |= dict.fromkeys(("view", "cart"), 0)

    def _input(self, scorer: int) -> int:
        _, name, fields = self.nodes[scorer]
        tag, reason = CLASSES.get(name, (None, "taste"))
        return self._object(
            "input/1",
            scorer=scorer,
            default_reason=fields["reason"] if tag == "item-scores/1" else self._plain(reason),
            personal=self._plain(tag != "item-scores/1"),
            repels=self._plain(False),
            own_list=self._plain(True),
        )

    def _list(self, nightly: dict[str, int], fresh: dict[str, int]) -> int:
        """The two sets of weights become one, and a shift for users who have just rated."""
        models = [self.nodes[at][1] for at in self.nodes[nightly["models"]][1]]
        sole = self.nodes[nightly["instead"]][1] or (models[0] if len(models) == 1 else None)
        weights, shifts = (
            self._mapping({sole: self._plain(1.0)}) if sole else nightly["weights"],
            {},
        )
        if not sole:
            before, after = (self._entries(blend["weights"]) for blend in (nightly, fresh))
            steps = {n: self.nodes[after[n]][1] - self.nodes[at][1] for n, at in before.items()}
            shifts["fresh"] = self._mapping({n: self._plain(step) for n, step in steps.items()})
        return self._object(
            "list/1",
            among=self._plain(None),
            max_per_group=self._plain(None),
            weights=weights,
            rerankers=self._add("tuple", []),
            shifts=self._mapping(shifts),
        )

    def _array(self, array: np.ndarray) -> int:
        self.new_arrays.append(array)
        return self._add("array", sum(node[0] == "array" for node in self.nodes))

    def _fields(self, at: int) -> dict[str, int]:
        return dict(self.nodes[at][2])

    def _entries(self, at: int) -> dict[str, int]:
        return {self.nodes[key][1]: value for key, value in self.nodes[at][1]}

    def _add(self, *node: Any) -> int:
        self.nodes.append(list(node))
        return len(self.nodes) - 1

    def _plain(self, value: Any) -> int:
        return self._add("plain", value)

    def _mapping(self, entries: dict[str, int]) -> int:
        return self._add("mapping", [[self._plain(key), at] for key, at in entries.items()])

    def _object(self, tag: str, **fields: int) -> int:
        return self._add("dataclass", tag, fields)
