"""Columns of ids that hold each distinct id once, so that memory does not grow with its length."""

import binascii
import itertools
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Coded:
    """Ids, as the distinct ones and the place of each row's among them."""

    distinct: pa.ChunkedArray
    places: pa.ChunkedArray

    @classmethod
    def of(cls, ids: pa.ChunkedArray) -> "Coded":
        ids = ids.dictionary_encode()
        # Arrow's own unify_dictionaries hashes a dictionary again for each chunk that shares it.
        runs = [list(run) for _, run in itertools.groupby(ids.chunks, lambda c: c.dictionary)]
        words = pa.chunked_array([run[0].dictionary for run in runs], ids.type.value_type)
        shared = words.combine_chunks().dictionary_encode()
        places, first = [], 0
        for run in runs:
            places += [shared.indices[first:].take(chunk.indices) for chunk in run]
            first += len(run[0].dictionary)
        return cls(pa.chunked_array([shared.dictionary]), pa.chunked_array(places, pa.int32()))

    def sorted(self, *more: "Coded") -> "Coded":
        """These rows and then those of `more`, with the ids in order, and none that no row has."""
        parts = self, *more
        taken = (part.distinct.take(pc.unique(part.places).drop_null()) for part in parts)
        used = [ids for some in taken for ids in some.chunks]
        distinct = pa.chunked_array([pc.unique(pa.chunked_array(used, self.distinct.type)).sort()])
        chunks = [chunk for part in parts for chunk in part._places_among(distinct).chunks]
        return Coded(distinct, pa.chunked_array(chunks, pa.int32()))

    def _places_among(self, ids: pa.ChunkedArray) -> pa.ChunkedArray:
        if ids.equals(self.distinct):
            return self.places
        return pc.take(pc.index_in(self.distinct, ids), self.places)

    def as_column(self) -> pa.ChunkedArray:
        ids = self.distinct.combine_chunks()
        chunks = [pa.DictionaryArray.from_arrays(c, ids, safe=False) for c in self.places.chunks]
        return pa.chunked_array(chunks, pa.dictionary(pa.int32(), ids.type))


def words_of(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """The dictionaries of a column's chunks, without repeating one that neighbours share."""
    shared = itertools.groupby(chunk.dictionary for chunk in ids.chunks)
    return pa.chunked_array([words for words, _ in shared], ids.type.value_type)


def decoded(rows: pa.Table) -> pa.Table:
    kinds = [f.type.value_type if pa.types.is_dictionary(f.type) else f.type for f in rows.schema]
    return rows.cast(pa.schema(zip(rows.column_names, kinds, strict=True)))


def uuids_spelled(raw: pa.Array) -> pa.Array:
    """From 16 bytes each, and no nulls."""
    digits = np.frombuffer(binascii.hexlify(raw.buffers()[1] or b""), np.uint8).reshape(-1, 32)
    spelled = np.insert(digits[raw.offset :][: len(raw)], [8, 12, 16, 20], ord("-"), axis=1)
    return pa.array(spelled.view("S36").ravel(), pa.string())
