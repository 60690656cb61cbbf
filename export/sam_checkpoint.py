"""SAM from a transformers folder, or from a sam_vit_*.pth file of the segment-anything package."""

from pathlib import Path
from typing import Any

from transformers import SamConfig, SamModel

from flawscope.models.weights import load_pretrained

from .checkpoints import State, count, read_state, renamed

_RULES = (
    (r"^image_encoder", "vision_encoder"),
    (r"\.blocks\.", ".layers."),
    (r"patch_embed\.proj", "patch_embed.projection"),
    (r"neck\.0", "neck.conv1"),
    (r"neck\.1", "neck.layer_norm1"),
    (r"neck\.2", "neck.conv2"),
    (r"neck\.3", "neck.layer_norm2"),
    (r"\.norm(\d|_final_attn)", r".layer_norm\1"),
    (r"prompt_encoder\.pe_layer\..*", "shared_image_embedding.positional_embedding"),
    (r"point_embeddings", "point_embed"),
    (r"mask_downscaling\.0", "mask_embed.conv1"),
    (r"mask_downscaling\.1", "mask_embed.layer_norm1"),
    (r"mask_downscaling\.3", "mask_embed.conv2"),
    (r"mask_downscaling\.4", "mask_embed.layer_norm2"),
    (r"mask_downscaling\.6", "mask_embed.conv3"),
    (r"output_upscaling\.0", "upscale_conv1"),
    (r"output_upscaling\.1", "upscale_layer_norm"),
    (r"output_upscaling\.3", "upscale_conv2"),
    (r"(mlps\.\d|prediction_head)\.layers\.0", r"\1.proj_in"),
    (r"(mlps\.\d|prediction_head)\.layers\.1", r"\1.layers.0"),
    (r"(mlps\.\d|prediction_head)\.layers\.2", r"\1.proj_out"),
)


def load_sam(weights: Path) -> Any:
    if weights.is_dir():
        return load_pretrained(SamModel, weights, attn_implementation="eager")
    state = read_state(weights, "image_encoder.pos_embed", "segment-anything")
    return load_pretrained(
        SamModel, weights, renamed(state, _RULES), config=_config(state), attn_implementation="eager"
    )


def _config(state: State) -> SamConfig:
    """The published sizes differ only in the image encoder."""
    width, depth = state["image_encoder.pos_embed"].shape[-1], count(state, "image_encoder.blocks.")
    reach = [state[f"image_encoder.blocks.{i}.attn.rel_pos_h"].shape for i in range(depth)]
    encoder = {
        "hidden_size": width,
        "num_hidden_layers": depth,
        "num_attention_heads": width // reach[0][1],
        "mlp_dim": len(state["image_encoder.blocks.0.mlp.lin1.bias"]),
        "global_attn_indexes": [i for i, shape in enumerate(reach) if shape == max(reach)],
    }
    return SamConfig(vision_config=encoder)
