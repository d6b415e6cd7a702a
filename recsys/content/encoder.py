"""Items' texts through a sentence-embedding model, if `content.encoder` names one."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from recsys.compute.arrays import Floats
from recsys.compute.blocks import row_blocks, thread_count
from recsys.dataset.catalogue import Catalogue
from recsys.dataset.interactions import Interactions
from recsys.errors import BadSettings
from recsys.progress import stage
from recsys.settings import Settings

Encodings = Mapping[int, bytes]  # by a digest of the model's name and the text; of 16-bit floats

TEXTS_AT_ONCE = 4096
PROBE = "A text whose vector tells whether the model is still the same."


def encoder_of(settings: Settings) -> str | None:
    return getattr(settings.content, "encoder", None)  # type: ignore[attr-defined]


def with_encodings(
    ratings: Interactions,
    settings: Settings,
    stored: Encodings | None = None,
    keep: Callable[[Encodings, set[int]], None] = lambda new, needed: None,
) -> Interactions:
    """Only the texts that `stored` lacks are encoded. `keep` gets them block by block, with the
    digests of all that are in use."""
    name, catalogue = encoder_of(settings), ratings.catalogue
    if not name or catalogue.encodings is not None or not len(catalogue):
        return ratings
    texts = _texts(catalogue)
    digests = np.array([_digest(name, text) for text in texts])
    probe, said = _digest(name, PROBE), (texts != "").to_numpy()
    wanted = {probe: PROBE} | dict(zip(digests[said].tolist(), texts[said], strict=True))
    known, needed = dict(stored or {}), set(wanted)
    if not needed <= known.keys():
        encode = _loaded(name)
        if probe in known and not _alike(known[probe], encode([PROBE])[0]):
            known = {}
            keep({}, set())
        missing = [digest for digest in wanted if digest not in known]
        with stage("Encoding items' texts", len(missing)) as encoding:
            for block in row_blocks(len(missing), TEXTS_AT_ONCE):
                vectors = encode([wanted[digest] for digest in missing[block]])
                known |= (new := dict(zip(missing[block], vectors, strict=True)))
                keep(new, needed)
                encoding.advance(len(new))
    nothing = bytes(len(known[probe]))
    rows = _numbers(b"".join(known.get(digest, nothing) for digest in digests.tolist()))
    encoded = replace(catalogue, encodings=rows.reshape(len(texts), -1))
    return replace(ratings, catalogue=encoded)


def _texts(catalogue: Catalogue) -> pd.Series:
    """The most telling parts come first, since a model reads only so far."""
    rows, places = catalogue.categories.nonzero()
    names = pd.Series(catalogue.category_names[places], dtype="str").groupby(rows).agg(", ".join)
    parts = (
        catalogue.titles.where(catalogue.titled, ""),
        catalogue.brands,
        names.reindex(range(len(catalogue)), fill_value=""),
        catalogue.descriptions,
    )
    return pd.Series([". ".join(filter(None, own)) for own in zip(*parts, strict=True)])


def _digest(name: str, text: str) -> int:
    hashed = blake2b(f"{name}\0{text}".encode(errors="replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def _numbers(data: bytes) -> Floats:
    return np.frombuffer(data, "<f2").astype(np.float32)


def _alike(one: bytes, other: bytes) -> bool:
    return len(one) == len(other) and bool(_numbers(one) @ _numbers(other) > 0.995)


def _loaded(name: str) -> Callable[[list[str]], list[bytes]]:
    try:
        import torch
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        raise BadSettings(
            f"content.encoder needs the extra of that name ({error}). In the project's folder, run"
            ' `pip install ".[encoder]"`.'
        ) from None
    disable_progress_bar()
    torch.set_num_threads(thread_count())
    try:
        model: Any = SentenceTransformer(name)
    except Exception as error:  # the hub's client and each kind of model have errors of their own
        why = " ".join(str(error).split())[:300]
        raise BadSettings(f'content.encoder "{name}" cannot be loaded: {why}') from None

    def encode(texts: list[str]) -> list[bytes]:
        vectors = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
        return [row.tobytes() for row in np.nan_to_num(vectors).astype("<f2")]

    return encode
