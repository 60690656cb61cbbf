"""DINOv2's image encoder."""

from pathlib import Path

from torch import nn
from transformers import Dinov2Model

from flawscope.models.networks import Network
from flawscope.models.weights import load_pretrained

from . import vit
from .graph import Exportable, normalised


def prepare(network: Network, weights: Path) -> Exportable:
    model = load_pretrained(Dinov2Model, weights)
    positions = model.embeddings.position_embeddings[0]
    parts = vit.Parts(
        normalise=normalised,
        patches=model.embeddings.patch_embeddings.projection,
        positions=positions[1:].clone(),
        first_tokens=model.embeddings.cls_token[0] + positions[:1],
        entry=nn.Identity(),
        blocks=model.encoder.layer,
        hidden_states=lambda pixels: model(pixels, output_hidden_states=True).hidden_states,
    )
    return vit.exportable(parts, network)
