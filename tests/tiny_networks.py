"""The real classes of each network, small and with random weights, saved as users hold them."""

import string
from types import SimpleNamespace
from unittest import mock

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

SMALL = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}


def letter_tokenizer(folder, fixed, start, end):
    """WordPiece over single letters, with the ids in `fixed`."""
    vocabulary = {f"[unused{i}]": i for i in range(1100) if i not in fixed.values()} | fixed
    pieces = ["[UNK]", "an", "industrial", "photo", "of", "damaged", "with", *string.ascii_lowercase]
    pieces += [f"##{letter}" for letter in string.ascii_lowercase]
    for i, piece in enumerate(pieces, 200):
        vocabulary[piece] = vocabulary.pop(f"[unused{i}]")
    tokenizer = Tokenizer(models.WordPiece(vocabulary))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    ends = [(token, fixed[token]) for token in (start, end)]
    tokenizer.post_processor = processors.TemplateProcessing(f"{start} $A {end}", special_tokens=ends)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer


def bert_tokenizer(folder):
    return letter_tokenizer(folder, {"[PAD]": 0, "[CLS]": 101, "[SEP]": 102, ".": 1012, "?": 1029}, "[CLS]", "[SEP]")


def clip(folder):
    torch.manual_seed(0)
    text = SMALL | {"num_hidden_layers": 2, "vocab_size": 1100, "bos_token_id": 1098, "eos_token_id": 1099}
    vision = SMALL | {"num_hidden_layers": 4, "image_size": 64, "patch_size": 8}
    config = transformers.CLIPConfig(text_config=text, vision_config=vision, projection_dim=48)
    transformers.CLIPModel(config).save_pretrained(folder)
    letter_tokenizer(folder, {"<start>": 1098, "<end>": 1099}, "<start>", "<end>")
    return folder


def upscaler(folder):
    import diffusers

    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        block_out_channels=(8, 16),
        layers_per_block=1,
        in_channels=7,
        out_channels=4,
        down_block_types=("DownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
        cross_attention_dim=64,
        attention_head_dim=1,
        norm_num_groups=4,
        num_class_embeds=1000,
    )
    vae = diffusers.AutoencoderKL(
        block_out_channels=(4, 4, 4),
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        norm_num_groups=2,
        mid_block_add_attention=False,
        scaling_factor=0.08333,
    )
    text = transformers.CLIPTextConfig(**SMALL, num_hidden_layers=1, vocab_size=4, bos_token_id=0, eos_token_id=1)
    words = {"<|startoftext|>": 0, "<|endoftext|>": 1, "a": 2, "a</w>": 3}
    diffusers.StableDiffusionUpscalePipeline(
        vae=vae,
        text_encoder=transformers.CLIPTextModel(text),
        tokenizer=transformers.CLIPTokenizer(vocab=words, merges=[], model_max_length=8),
        unet=unet,
        low_res_scheduler=diffusers.DDPMScheduler(),
        scheduler=diffusers.DDIMScheduler(prediction_type="v_prediction", steps_offset=1, clip_sample=False),
    ).save_pretrained(folder)
    return folder


def shaken(model, amount=0.05):
    """Many weights start at zero or one, where swapping two of them would not show."""
    with torch.no_grad():
        for weight in model.parameters():
            weight += amount * torch.randn_like(weight)
    return model.eval()


def original_sam(path):
    """Built by the segment-anything package, and saved as its checkpoints are."""
    from segment_anything.build_sam import _build_sam

    torch.manual_seed(0)
    model = shaken(_build_sam(32, 2, 1, [1]), 0.02)
    torch.save(model.state_dict(), path)
    return model


def original_grounding_dino(path):
    """Built by the groundingdino-py package, and saved as its checkpoints are, with a tokenizer beside it."""
    from groundingdino.config import GroundingDINO_SwinT_OGC as published
    from groundingdino.models.GroundingDINO import groundingdino as maker
    from groundingdino.models.GroundingDINO.backbone import backbone, swin_transformer

    torch.manual_seed(0)
    sizes = {"enc_layers": 1, "dec_layers": 2, "dim_feedforward": 64, "num_queries": 20}
    settings = SimpleNamespace(**vars(published) | sizes | {"use_checkpoint": False, "use_transformer_ckpt": False})
    swin = {"embed_dim": 8, "depths": [2, 2, 2, 2], "num_heads": [1, 1, 2, 2], "window_size": 7}
    bert = transformers.BertModel(transformers.BertConfig(**SMALL, num_hidden_layers=1, vocab_size=1100))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bert_tokenizer(path.parent), pad_token="[PAD]")
    tokenizer.model_input_names = ["input_ids", "token_type_ids", "attention_mask"]
    # The package's wrapper of BERT calls methods that transformers 5 removed. BERT itself needs only another mask.
    bert.register_forward_pre_hook(
        lambda _, args, named: (args, named | {"attention_mask": named["attention_mask"][:, None]}), with_kwargs=True
    )
    with (
        mock.patch.object(maker, "BertModelWarper", lambda bert_model: bert_model),
        mock.patch.object(maker.get_tokenlizer, "get_tokenlizer", lambda _: tokenizer),
        mock.patch.object(maker.get_tokenlizer, "get_pretrained_language_model", lambda _: bert),
        mock.patch.object(
            backbone, "build_swin_transformer", lambda _, **kw: swin_transformer.SwinTransformer(**kw, **swin)
        ),
    ):
        model = shaken(maker.build_groundingdino(settings))
    torch.save({"model": {f"module.{name}": value for name, value in model.state_dict().items()}}, path)
    return model
