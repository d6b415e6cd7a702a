"""The network of `sequence`, and the steps that train it. Only this file of it imports torch.

Each layer is causal attention, with a learned bias for each distance as in HSTU (Zhai et al.,
2024), and then a gated feed-forward block as in eSASRec (Tikhonovich et al., 2025). Items have
one vector, both as inputs and as outputs.

Every thread runs torch by itself. Torch's own threads wait for each other after each small
operation, which takes many times as long once another process wants a core.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from recsys.compute.arrays import Floats

if TYPE_CHECKING:
    from recsys.models.sequence import Lesson, Network, Tokens

Weights = Mapping[str, Tensor]
Dropout = Callable[[Tensor], Tensor]

RATE = 0.006
DECAY = 0.05
DROPOUT = 0.1
MASKS = 1 << 22  # more than the numbers in the largest lesson's states
WARM_UP = 30  # steps
AVERAGED = 0.1  # the running average of the weights reaches back over this share of all steps
NEVER = -50  # added to a logit


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def training_type() -> torch.dtype:
    """bfloat16 only with instructions for it: emulated, it is slower than float32."""
    if torch.cuda.is_available():
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32


def read(weights: Mapping[str, Floats], vectors: Floats, tokens: "Tokens") -> Floats:
    """rows × dimensions: the state after each row's last token."""
    torch.set_num_threads(1)
    own = {name: _tensor(array) for name, array in weights.items()}
    return _array(_states(own, _tensor(vectors[tokens.items]), tokens)[:, -1])


def _states(
    weights: Weights, items: Tensor, tokens: "Tokens", dropout: Dropout | None = None
) -> Tensor:
    """rows × length × dimensions, from the items' vectors in that shape. Without `dropout`, that
    is outside training, the last layer works out only the last place."""
    dropped = dropout or (lambda values: values)
    marks = functional.embedding(_tensor(tokens.marks), weights["marks"])
    gaps = functional.embedding(_tensor(tokens.gaps), weights["gaps"])
    states = dropped(items + marks + gaps)
    places = torch.arange(items.shape[1], device=items.device)
    distances = places[:, None] - places
    unseen = (distances < 0) | (distances > _tensor(tokens.depths)[:, None, :, None])
    barrier = torch.where(unseen, -torch.inf, 0).to(items.dtype)

    layers, heads, _ = weights["distances"].shape
    for layer in range(layers):
        asked = slice(None) if dropout or layer < layers - 1 else slice(-1, None)
        parts = _normed(states) @ weights["attention"][layer]
        queries, keys, values = parts.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        bias = weights["distances"][layer][:, distances[asked].clamp(min=0)]
        attention = (queries[:, :, asked] * keys.shape[-1] ** -0.5) @ keys.mT
        heard = (attention + bias + barrier[:, :, asked]).softmax(-1) @ values
        heard = heard.transpose(1, 2).flatten(2) @ weights["heard"][layer]
        states = states[:, asked] + dropped(heard)
        normed = _normed(states)
        hidden = functional.silu(normed @ weights["gate"][layer]) * (normed @ weights["up"][layer])
        states = states + dropped(hidden @ weights["down"][layer])
    return _normed(states) * weights["gain"]


class Learner:
    """An item's vector is a part of its own, plus a learned map of its content. So what is learned
    about one item reaches those like it, and those that nobody has had."""

    def __init__(self, first: "Network", known: NDArray[np.intp], content: Floats) -> None:
        """Lessons hold only the `known` items. `content` has a row for every item."""
        torch.set_num_threads(1)
        self._first, self._known, self._content = first, known, content
        weights = {
            **first.weights,
            "items": first.item_vectors[known],
            "biases": first.biases[known],
            "content": np.zeros((content.shape[1], first.item_vectors.shape[1]), np.float32),
        }
        self._weights = {name: _tensor(array).requires_grad_() for name, array in weights.items()}
        self._average = {name: _tensor(array) for name, array in weights.items()}
        self._type, self._steps = training_type(), 0
        self._known_content = _tensor(content[known]).to(self._type)
        kept = np.random.default_rng(0).random(MASKS, np.float32) >= DROPOUT
        self._masks = _tensor(kept).to(self._type) / (1 - DROPOUT)
        groups: list[dict[str, Any]] = [
            {"params": [weight], "weight_decay": 0 if name in ("biases", "distances") else DECAY}
            for name, weight in self._weights.items()
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    def network(self) -> "Network":
        """With weights averaged over the last steps, which predict better than those of any one."""
        weights = {name: _array(weight).copy() for name, weight in self._average.items()}
        vectors, biases = self._first.item_vectors.copy(), self._first.biases.copy()
        vectors[self._known], biases[self._known] = weights.pop("items"), weights.pop("biases")
        vectors += self._content @ weights.pop("content")
        return replace(self._first, item_vectors=vectors, biases=biases, weights=weights)

    def gradients(self, make_lesson: Callable[[], "Lesson"]) -> tuple[Tensor, ...]:
        """Several threads may ask at once."""
        torch.set_num_threads(1)
        return torch.autograd.grad(self._loss(make_lesson()), [*self._weights.values()])

    def step(self, gradients: Iterable[tuple[Tensor, ...]], pace: float) -> None:
        """From the gradients of some lessons. `pace` scales the learning rate."""
        self._steps += 1
        for group, (first, *more) in zip(
            self._optimiser.param_groups, zip(*gradients, strict=True), strict=True
        ):
            group["params"][0].grad = sum(more, first).contiguous()
            group["lr"] = RATE * pace * min(1, self._steps / WARM_UP)
        self._optimiser.step()
        for name, weight in self._weights.items():
            self._average[name].lerp_(weight.detach(), 1 / (1 + AVERAGED * self._steps))

    def _dropout(self, random: np.random.Generator, values: Tensor) -> Tensor:
        """A mask is cut from a long one at random, since drawing one is slow on a processor."""
        first = random.integers(MASKS - values.numel())
        return values * self._masks[first : first + values.numel()].view(values.shape)

    def _loss(self, lesson: "Lesson") -> Tensor:
        """For each target, the cross-entropy of a softmax over it and the negatives."""
        own = {
            name: weight.to(self._type)
            for name, weight in self._weights.items()
            if name not in ("items", "biases")
        }
        items = _tensor(np.concatenate([lesson.items.ravel(), lesson.negatives]))
        vectors = self._weights["items"].index_select(0, items).to(self._type)
        vectors = vectors + self._known_content.index_select(0, items) @ own["content"]
        biases = self._weights["biases"].index_select(0, items)
        sizes = [lesson.items.size, len(lesson.negatives)]
        (vectors, negatives), (biases, negative_biases) = vectors.split(sizes), biases.split(sizes)
        vectors, biases = vectors.unflatten(0, lesson.items.shape), biases.view(lesson.items.shape)

        length = lesson.tokens.items.shape[1]
        states = _states(
            own, vectors[:, :length], lesson.tokens, partial(self._dropout, lesson.random)
        )
        offsets = (negative_biases - _tensor(lesson.expected).log()).to(self._type)
        logits = torch.addmm(offsets, states.flatten(0, 1), negatives.T)
        logits = logits.add_(_tensor(lesson.had.view(np.uint8)).to(self._type), alpha=NEVER)
        # Half the work of logsumexp. Logits stay far below 88, where the exponential overflows.
        rest = (logits.exp_().sum(1).float() + 1e-20).log().view(-1, length)

        shares, total = _tensor(lesson.shares), torch.zeros((), device=rest.device)
        for ahead, share in enumerate(shares, 1):
            targets = slice(ahead, ahead + length)
            wanted = (states * vectors[:, targets]).sum(2).float() + biases[:, targets]
            total = total + (functional.softplus(rest - wanted) * share).sum()
        return total / rest.numel()


def _normed(states: Tensor) -> Tensor:
    return functional.layer_norm(states, states.shape[-1:])


def _tensor(array: NDArray[Any]) -> Tensor:
    return torch.tensor(array, device=device())


def _array(tensor: Tensor) -> Floats:
    return tensor.cpu().numpy()
