"""Users as words: gensim's skip-gram over sentences of users who agree about an item."""

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import scipy.sparse as sp
from pydantic import Field, NonNegativeInt, PositiveInt

from recsys.compute.arrays import Floats
from recsys.compute.blocks import thread_count
from recsys.compute.validation import check_array
from recsys.progress import steps
from recsys.settings.section import Section

LONGEST_SENTENCE = 10_000  # gensim drops later words without a sign
RATE = 0.06  # at first; gensim's own 0.025 takes three times the work for the same lists


class SkipGram(Section):
    dimensions: Annotated[int, Field(ge=1, le=1024)] = 100
    window: Annotated[int, Field(ge=1, le=10_000)] = 10
    epochs: PositiveInt = 5
    negatives: PositiveInt = 2
    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class Words:
    """Both of Word2Vec's matrices, a row for each user; zeros for a user who has no company."""

    vectors: Floats
    contexts: Floats

    tag = "words/1"

    def check(self, items: int) -> None:
        check_array(self.vectors, len(self.contexts), None)
        check_array(self.contexts, *self.vectors.shape)


def train_words(members: sp.csr_array, settings: SkipGram, start: Words | None) -> Words:
    """From users × sentences. With `start`, one more epoch goes on from there."""
    from gensim.models import Word2Vec

    sentences = members.T.tocsr()
    sentences = sentences[np.diff(sentences.indptr) > 1]
    counts = np.bincount(sentences.indices, minlength=members.shape[0])
    words = Words(*np.zeros((2, len(counts), settings.dimensions), np.float32))
    if not sentences.nnz:
        return words
    model = Word2Vec(
        vector_size=settings.dimensions,
        window=settings.window,
        negative=settings.negatives,
        sg=1,
        min_count=1,
        sample=0,
        seed=settings.seed,
        workers=thread_count(),
    )
    model.build_vocab_from_freq({str(u): int(n) for u, n in enumerate(counts) if n})
    users = np.array(model.wv.index_to_key, dtype=np.int64)
    epochs, rate = settings.epochs, RATE
    if start is not None:
        trained = start.vectors[users].any(axis=1)
        model.wv.vectors[trained] = start.vectors[users[trained]]
        model.syn1neg[:] = start.contexts[users]
        epochs, rate = 1, rate / settings.epochs
    # Some builds of gensim print "Exception ignored in …" whenever a dot product is exactly −1.
    with redirect_stderr(io.StringIO()):
        corpus = Shuffled(sentences, np.random.default_rng(settings.seed))
        rates = np.linspace(rate, model.min_alpha, epochs + 1)
        for first, last in steps(list(pairwise(rates))):
            model.train(
                corpus, total_words=sentences.nnz, epochs=1, start_alpha=first, end_alpha=last
            )
    words.vectors[users], words.contexts[users] = model.wv.vectors, model.syn1neg
    return words


@dataclass
class Shuffled:
    """The sentences, in a new order and each shuffled anew, every time that they are read."""

    sentences: sp.csr_array
    random: np.random.Generator

    def __iter__(self) -> Iterator[list[str]]:
        tokens = np.array([str(user) for user in range(self.sentences.shape[1])], dtype=object)
        spans = np.array(list(pairwise(self.sentences.indptr)))
        for first, stop in self.random.permutation(spans).tolist():
            sentence = self.random.permutation(tokens[self.sentences.indices[first:stop]]).tolist()
            parts = -(-len(sentence) // LONGEST_SENTENCE)
            yield from (sentence[part::parts] for part in range(parts))
