"""The image encoder of CLIP or SigLIP."""

from functools import partial
from pathlib import Path

from torch import Tensor, nn
from transformers import CLIPModel, SiglipModel
from transformers.image_utils import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from flawscope.models.networks import Network
from flawscope.models.weights import clip_family, load_pretrained

from . import vit
from .graph import Exportable, normalised


def prepare(network: Network, weights: Path) -> Exportable:
    is_clip = clip_family(weights) == "clip"
    model = load_pretrained(CLIPModel if is_clip else SiglipModel, weights).vision_model
    mean, std = (OPENAI_CLIP_MEAN, OPENAI_CLIP_STD) if is_clip else ((0.5,) * 3, (0.5,) * 3)
    positions = model.embeddings.position_embedding.weight

    def hidden_states(pixels: Tensor) -> list[Tensor]:
        return model(pixels, interpolate_pos_encoding=True, output_hidden_states=True).hidden_states

    parts = vit.Parts(
        normalise=partial(normalised, mean=mean, std=std),
        patches=model.embeddings.patch_embedding,
        positions=positions[int(is_clip) :].clone(),
        first_tokens=model.embeddings.class_embedding + positions[:1] if is_clip else positions[:0],
        entry=model.pre_layrnorm if is_clip else nn.Identity(),
        blocks=model.encoder.layers,
        hidden_states=hidden_states,
    )
    return vit.exportable(parts, network)
