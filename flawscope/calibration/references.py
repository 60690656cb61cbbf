"""A recipe's stored images, decoded and encoded when they are asked for: hundreds do not fit in memory."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from flawscope.arrays import Array
from flawscope.inference.coarse import EncodedFrame, Scorer, encode_frame
from flawscope.inference.preprocess import Preprocessed
from flawscope.recipes.recipe import Lesson, Recipe, Reference
from flawscope.runtimes.graphs import graph_card
from flawscope.stages import augmentations, frames
from flawscope.stages.augmentations import Variation
from flawscope.stages.frames import Camera

_KEPT_BYTES = 2**29
MIN_PARTS = 4  # With fewer distinct good parts, their scores say little about the next one's.


def digest_of(pixels: Array) -> str:
    """The same in whatever file they came."""
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()


class Images:
    def __init__(
        self, read: Callable[[int], Array], sizes_hw: Sequence[Sequence[int]], camera: Camera, scorer: Scorer
    ) -> None:
        """`read` gives an image as uint8."""
        self.scorer, self._sizes, self.camera = scorer, sizes_hw, camera
        self._read, self._patch_px = read, graph_card(scorer.preset.encoder).patch_px
        self._recent = lru_cache(maxsize=2)(self._preprocessed)
        self._kept: dict[Hashable, EncodedFrame] = {}
        self._room = _KEPT_BYTES

    def at(self, side_patches: int) -> "Images":
        """The same images at another resolution."""
        preset = self.scorer.preset.model_copy(update={"side_patches": side_patches})
        return Images(self._read, self._sizes, self.camera, replace(self.scorer, preset=preset))

    def __len__(self) -> int:
        return len(self._sizes)

    def __getitem__(self, index: int) -> Preprocessed:
        return self._recent(int(index))

    def _preprocessed(self, index: int) -> Preprocessed:
        read = partial(self._read, index)
        return Preprocessed.of(self._sizes[index], read, self.camera, self.scorer.preset, self._patch_px)

    def view(self, index: int, number: int, variation: Variation) -> Preprocessed:
        image = self[index]
        return replace(image, read=lambda: augmentations.view(image.pixels, number, variation, index))

    def encoded(self, index: int) -> EncodedFrame:
        return self.remembered(int(index), self[index])

    def remembered(self, key: Hashable, image: Preprocessed) -> EncodedFrame:
        """Leave-one-out meets each image several times."""
        if (frame := self._kept.get(key)) is None:
            frame = encode_frame(image, self.scorer)
            seen = frame.described
            halved = replace(seen, descriptors=np.array(seen.descriptors, np.float16), colours=np.array(seen.colours))
            frame = replace(frame, described=halved, tiles=(), guesses=np.zeros(0, np.float32))
            if halved.descriptors.nbytes <= self._room:
                self._kept[key], self._room = frame, self._room - halved.descriptors.nbytes
        return frame


@dataclass(frozen=True)
class Stored:
    """A recipe's images in the order of their digests, so that the order in which they were given changes nothing."""

    good: tuple[Reference, ...]
    enrolled: int  # The first so many good ones say what is usual. The others are lessons.
    vouched: tuple[bool, ...]  # for each good one: whether the user has looked at it
    defective: tuple[Lesson, ...]
    sizes_hw: tuple[tuple[int, int], ...]  # of the good ones, and then the defective
    digests: tuple[str, ...]  # likewise, of their pixels
    camera: Camera

    @classmethod
    def of(cls, recipe: Recipe) -> "Stored":
        enrolled = [each for each in recipe.good_images if not isinstance(each, Lesson)]
        taught = [each for each in recipe.good_images if isinstance(each, Lesson)]
        flawed = [each for each in recipe.lessons if each.defective]
        decoded = ((each, each.pixels()) for each in (*recipe.good_images, *flawed))
        seen = {
            each: (frames.Frame.of(pixels), pixels[::16, ::16].copy(), digest_of(pixels)) for each, pixels in decoded
        }
        camera = frames.learn_camera([seen[each][0] for each in enrolled or taught])

        def digest(image: Reference) -> tuple[bytes, str]:
            """The same at any bit depth."""
            return hashlib.sha256(frames.scaled(seen[image][1], camera).tobytes()).digest(), image.sha256

        groups = (enrolled, taught) if len(enrolled) >= MIN_PARTS else (recipe.good_images, ())
        good = tuple(image for group in groups for image in sorted(group, key=digest))
        defective = tuple(sorted(flawed, key=digest))
        vouched = tuple(isinstance(each, Lesson) or each.ruling == "good" for each in good)
        sizes = tuple(seen[each][0].size_hw for each in (*good, *defective))
        digests = tuple(seen[each][2] for each in (*good, *defective))
        return cls(good, len(groups[0]), vouched, defective, sizes, digests, camera)

    def images(self, scorer: Scorer) -> Images:
        stored = (*self.good, *self.defective)

        def read(index: int) -> Array:
            return frames.scaled(stored[index].pixels(), self.camera)

        return Images(read, self.sizes_hw, self.camera, scorer)
