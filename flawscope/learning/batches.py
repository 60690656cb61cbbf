"""Training batches. Each depends only on the seed and the step, so a resumed run goes on exactly as it would have."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from flawscope.arrays import Array
from flawscope.learning.examples import FLAW_WORDINGS
from flawscope.learning.features import Features
from flawscope.recipes import descriptions
from flawscope.stages import bppc, fineprompt


@dataclass(frozen=True)
class Batch:
    stages: Tensor
    truth: Tensor
    kinds: Tensor  # each image's flaw among its abnormal prompts, or -1
    products: list[str]
    prompts: list[list[str]]  # for each image: the normal one, then as many abnormal ones as every other
    star: tuple[Tensor, ...]  # regions, anchors and cover, for a head that fuses


class Batches:
    def __init__(self, features: Features, size: int, seed: int, *, generated: bool, positions: bool) -> None:
        self._features, self._size, self._seed = features, size, seed
        self._generated, self._positions = generated, positions
        self._library = descriptions.built_in()

    def draw(self, step: int, descriptions_each: int, *, shared_prompts: bool) -> Batch:
        """With `shared_prompts`, all images are of one product, since a gradient through the text encoder is dear."""
        rng, features = np.random.default_rng([self._seed, step]), self._features
        pool = np.arange(len(features.stages))
        if shared_prompts:
            pool = np.flatnonzero(features.products == rng.choice(features.products))
        chosen = rng.choice(pool, self._size, replace=len(pool) < self._size)
        texts = [self._texts(index, descriptions_each, rng) for index in chosen[: 1 if shared_prompts else None]]
        texts = texts * self._size if shared_prompts else texts
        kinds = [
            flaws.index(kind) if kind in flaws else -1
            for kind, (_, flaws) in zip(features.kinds[chosen], texts, strict=True)
        ]
        return Batch(
            stages=torch.from_numpy(np.stack([features.stages[index] for index in chosen])),
            truth=torch.from_numpy(np.stack([features.masks[index] for index in chosen])) / 255,
            kinds=torch.tensor(kinds),
            products=features.products[chosen].tolist(),
            prompts=[prompts for prompts, _ in texts],
            star=tuple(torch.from_numpy(np.stack(each)) for each in zip(*map(features.star, chosen), strict=True)),
        )

    def _texts(self, index: int, count: int, rng: np.random.Generator) -> tuple[list[str], list[int]]:
        """An image's prompts, and the flaw that each abnormal one describes, where that is known."""
        product, own = str(self._features.products[index]), self._features.kinds[index]
        if self._generated:
            flaws = sorted(rng.permutation(len(FLAW_WORDINGS)).tolist(), key=lambda flaw: flaw != own)[:count]
            wordings = list(FLAW_WORDINGS.values())
            said = [str(rng.choice(wordings[flaw])) for flaw in flaws]
        else:
            flaws, said = [], rng.permutation(descriptions.matching(self._library, product))[:count].tolist()
        return fineprompt.prompts(product, said, self._position(self._features.masks[index], rng)), flaws

    def _position(self, mask: Array, rng: np.random.Generator) -> int | None:
        """A detector names a place on good parts too, and on flawed ones it may miss, so a place is no label."""
        if not self._positions or rng.random() < 0.2:
            return None
        if mask.any() and rng.random() < 0.5:
            return fineprompt.position_of(np.divide(bppc.bounds(mask), len(mask)))
        return int(rng.integers(len(fineprompt.POSITIONS)))
