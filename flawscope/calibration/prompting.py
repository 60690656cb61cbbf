"""A recipe's prompts as features. They are encoded once and cached, so that inspection only looks them up."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.inference.coarse import FittedModel
from flawscope.io import cache
from flawscope.models.heads import read_card
from flawscope.models.networks import Network
from flawscope.models.presets import Preset
from flawscope.progress import track
from flawscope.recipes import descriptions
from flawscope.runtimes.graphs import TOKENIZER_FILE, graph_card, graph_file, graph_key
from flawscope.runtimes.target import Target
from flawscope.stages import fineprompt

_BATCH = 8


def fitted(product: str, own: list[str], preset: Preset, target: Target) -> tuple[list[str], FittedModel]:
    """The descriptions that are used, and all that is known of a product from words."""
    said, prompts = described(product, own), None
    asked = caption(preset.detector, said) if preset.detector else None
    if preset.head:
        said, prompts = prompt_features(product, said, preset, preset.head, target)
    return said, FittedModel(prompts=prompts, caption=asked)


def described(product: str, own: Sequence[str]) -> list[str]:
    """The user's descriptions first, so that theirs is the wording kept of two that are alike."""
    library = descriptions.matching(descriptions.built_in(), product)
    return descriptions.without_repeats([*own, *library])[: descriptions.MAX_DESCRIPTIONS]


def token_ids(network: Network, texts: list[str]) -> Array:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(graph_file(network).with_name(TOKENIZER_FILE)))
    return np.array([each.ids for each in tokenizer.encode_batch(texts)], np.int64)


def caption(detector: Network, said: Sequence[str]) -> Array:
    """Grounding DINO reads phrases that each end in a full stop."""
    return token_ids(detector, [" ".join(f"{phrase.replace('.', ' ')}." for phrase in said)])[0]


def prompt_features(
    product: str, said: list[str], preset: Preset, head: Network, target: Target
) -> tuple[list[str], Array]:
    """The descriptions that are not near-duplicates, and [positions, 1 + descriptions, width] features."""
    positions = [None, *range(len(fineprompt.POSITIONS))] if preset.detector else [None]
    # ONNX Runtime holds this large network in half the memory, and its one use is not worth compiling for.
    text_target = Target("cuda" if target.runtime == "cuda" else "onnxruntime", "fp32")

    def build(folder: Path) -> None:
        kept, features = _encode(product, said, positions, preset.text, head, text_target)
        (folder / "descriptions.json").write_text(json.dumps(kept))
        np.save(folder / "features.npy", features)

    code = cache.code_digest("flawscope.calibration:prompting.py", "flawscope.stages:fineprompt.py")
    graphs = [graph_key(network, "fp32") for network in (preset.text, head)]
    folder = cache.entry("prompts", cache.fingerprint(fineprompt.spoken(product), said, positions, graphs, code), build)
    return json.loads((folder / "descriptions.json").read_bytes()), np.load(folder / "features.npy")


def _encode(
    product: str, said: list[str], positions: Sequence[int | None], text: Network, head: Network, target: Target
) -> tuple[list[str], Array]:
    conditioner, encoder = target.engine(head.as_kind("prompt_tokens")), target.engine(text)
    plain = np.zeros((1, fineprompt.LEARNED_TOKENS, graph_card(text).token_width), np.float32)

    def features(texts: list[str], learned: Array) -> Array:
        ids, tokens = token_ids(text, texts), np.broadcast_to(learned, (len(texts), *learned.shape[1:]))
        batches = [slice(start, start + _BATCH) for start in range(0, len(texts), _BATCH)]
        inputs = ({"token_ids": ids[at], "learned": tokens[at]} for at in track(batches, "Encoding prompts"))
        return np.concatenate([encoder.run(batch, ["features"])[0] for batch in inputs])

    if not read_card(Path(head.source)).fineprompt:
        return [], features(fineprompt.plain_prompts(product), plain)[None]
    bare = features([fineprompt.spoken(product), *said], plain)
    kept = [said[i] for i in fineprompt.distinct(bare[1:])]
    ((normal_tokens, abnormal_tokens),) = conditioner.run({"product": bare[:1]}, ["tokens"])[0]
    templates = [fineprompt.prompts(product, kept, position) for position in positions]
    normal = features(templates[0][:1], normal_tokens[None])
    abnormal = features([prompt for each in templates for prompt in each[1:]], abnormal_tokens[None])
    return kept, np.stack([np.concatenate([normal, some]) for some in np.split(abnormal, len(positions))])
