"""Grounding DINO from a transformers folder, or from a .pth file of the groundingdino-py package."""

import math
import re
from pathlib import Path
from typing import Any

from transformers import GroundingDinoConfig, GroundingDinoForObjectDetection

from flawscope.models.weights import fetch, load_pretrained

from .checkpoints import State, count, read_state, renamed

_BERT = "google-bert/bert-base-uncased"  # The checkpoints hold no tokenizer, and were all trained with this one.
_BACKBONE = "model.backbone.conv_encoder.model."
_RULES = (
    (r"^backbone\.0\.norm(\d)", lambda found: f"{_BACKBONE}hidden_states_norms.stage{int(found[1]) + 1}"),
    (r"^backbone\.0\.patch_embed\.proj", f"{_BACKBONE}swin.embeddings.patch_embeddings.projection"),
    (r"^backbone\.0\.patch_embed", f"{_BACKBONE}swin.embeddings"),
    (r"^backbone\.0", f"{_BACKBONE}swin.encoder"),
    (r"(blocks\.\d+)\.norm1", r"\1.layernorm_before"),
    (r"(blocks\.\d+)\.norm2", r"\1.layernorm_after"),
    (r"(blocks\.\d+)\.attn\.proj", r"\1.attention.o_proj"),
    (r"(blocks\.\d+)\.attn\.(q|k|v)[a-z]+\.", r"\1.attention.\2_proj."),
    (r"attn\.(relative_position_bias_table)", r"attention.relative_position_bias.\1"),
    (r"^bert", "model.text_backbone"),
    (r"^feat_map", "model.text_projection"),
    (r"^input_proj", "model.input_proj_vision"),
    (r"^transformer", "model"),
    (r"^model\.encoder\.layers\.(\d+)", r"model.encoder.layers.\1.deformable_layer"),
    (r"encoder\.text_layers\.(\d+)", r"encoder.layers.\1.text_enhancer_layer"),
    (r"encoder\.fusion_layers\.(\d+)", r"encoder.layers.\1.fusion_layer"),
    (r"\.linear(\d)", r".fc\1"),
    (r"deformable_layer\.norm1", "deformable_layer.self_attn_layer_norm"),
    (r"deformable_layer\.norm2", "deformable_layer.final_layer_norm"),
    (r"enhancer_layer\.norm1", "enhancer_layer.layer_norm_before"),
    (r"enhancer_layer\.norm2", "enhancer_layer.layer_norm_after"),
    (r"(fusion_layer.*[._])v(?=_proj|\.|$)", r"\1vision"),
    (r"(fusion_layer.*[._])l(?=_proj|\.|$)", r"\1text"),
    (r"gamma_(vision|text)", r"\1_param"),
    (r"\.cross_attn", ".encoder_attn"),
    (r"\.ca_text", ".encoder_attn_text"),
    (r"\.catext_norm", ".encoder_attn_text_layer_norm"),
    (r"(decoder\.layers\.\d+)\.norm1", r"\1.encoder_attn_layer_norm"),
    (r"(decoder\.layers\.\d+)\.norm2", r"\1.self_attn_layer_norm"),
    (r"(decoder\.layers\.\d+)\.norm3", r"\1.final_layer_norm"),
    (r"decoder\.norm", "decoder.layer_norm"),
    (r"ref_point_head", "reference_points_head"),
    (r"tgt_embed", "query_position_embeddings"),
    (r"enc_out_bbox_embed", "encoder_output_bbox_embed"),
)


def load_grounding_dino(weights: Path) -> tuple[Any, Path]:
    """The model, and its tokenizer's file."""
    if weights.is_dir():
        model = load_pretrained(GroundingDinoForObjectDetection, weights, disable_custom_kernels=True)
        return model, weights / "tokenizer.json"
    state = read_state(weights, "transformer.tgt_embed.weight", "groundingdino-py")
    converted = renamed(_split_attention(state), _RULES)
    model = load_pretrained(GroundingDinoForObjectDetection, weights, converted, config=_config(state))
    beside = weights.with_name("tokenizer.json")
    return model, beside if beside.exists() else fetch(_BERT, with_weights=False) / "tokenizer.json"


def _split_attention(state: State) -> State:
    """The original keeps query, key and value in one matrix."""
    split: State = {}
    for name, value in state.items():
        if joint := re.fullmatch(r"(.*\.)(?:in_proj_|qkv\.)(weight|bias)", name):
            parts = zip(("query", "key", "value"), value.chunk(3), strict=True)
            split |= {f"{joint[1]}{role}.{joint[2]}": part.clone() for role, part in parts}
        else:
            split[name] = value
    return split


def _config(state: State) -> GroundingDinoConfig:
    stages = [f"backbone.0.layers.{i}.blocks." for i in range(count(state, "backbone.0.layers."))]
    biases = [state[f"{stage}0.attn.relative_position_bias_table"].shape for stage in stages]
    swin = {
        "model_type": "swin",
        "embed_dim": len(state["backbone.0.patch_embed.proj.bias"]),
        "depths": [count(state, stage) for stage in stages],
        "num_heads": [heads for _, heads in biases],
        "window_size": (math.isqrt(biases[0][0]) + 1) // 2,
        "out_indices": [2, 3, 4],
    }
    vocabulary, width = state["bert.embeddings.word_embeddings.weight"].shape
    bert = {
        "model_type": "bert",
        "vocab_size": vocabulary,
        "hidden_size": width,
        "num_hidden_layers": count(state, "bert.encoder.layer."),
        "num_attention_heads": width // 64,
        "intermediate_size": len(state["bert.encoder.layer.0.intermediate.dense.bias"]),
    }
    return GroundingDinoConfig(
        backbone_config=swin,
        text_config=bert,
        num_queries=len(state["transformer.tgt_embed.weight"]),
        encoder_layers=count(state, "transformer.encoder.layers."),
        decoder_layers=count(state, "transformer.decoder.layers."),
        encoder_ffn_dim=len(state["transformer.encoder.layers.0.linear1.bias"]),
        decoder_ffn_dim=len(state["transformer.decoder.layers.0.linear1.bias"]),
        disable_custom_kernels=True,
    )
