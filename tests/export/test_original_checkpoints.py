"""A checkpoint of the makers' own package gives the same outputs once it is loaded into transformers' class."""

import pytest
import tiny_networks
import torch
from torch.testing import assert_close

from flawscope import EngineError
from flawscope.export.graph import normalised, sample_pixels
from flawscope.export.grounding_dino_checkpoint import load_grounding_dino
from flawscope.export.sam_checkpoint import load_sam


@torch.no_grad()
def test_a_segment_anything_checkpoint_loads(tmp_path):
    original = tiny_networks.original_sam(tmp_path / "sam_vit_tiny.pth")
    loaded = load_sam(tmp_path / "sam_vit_tiny.pth")
    pixels = normalised(sample_pixels(1, 1024, 1024))
    points, labels = torch.tensor([[[300.0, 400], [600, 500]]]), torch.tensor([[1, 0]])
    box = torch.tensor([[200.0, 300, 700, 800]])
    prompts = original.prompt_encoder((points, labels), box, None)
    places = original.prompt_encoder.get_dense_pe()
    masks, ious = original.mask_decoder(original.image_encoder(pixels), places, *prompts, multimask_output=True)
    ours = loaded(pixels, input_points=points[None], input_labels=labels[None], input_boxes=box[None])
    assert_close(ours.pred_masks[0], masks, atol=1e-3, rtol=1e-3)
    assert_close(ours.iou_scores[0], ious, atol=1e-3, rtol=1e-3)


@pytest.mark.filterwarnings("ignore")
@torch.no_grad()
def test_a_groundingdino_checkpoint_loads(tmp_path):
    original = tiny_networks.original_grounding_dino(tmp_path / "groundingdino_tiny.pth")
    loaded, tokenizer_file = load_grounding_dino(tmp_path / "groundingdino_tiny.pth")
    pixels, caption = normalised(sample_pixels(1, 256, 256)), "a crack. rust."
    expected = original(pixels, captions=[caption])
    ids = original.tokenizer([caption], return_tensors="pt").input_ids
    ours = loaded(pixels, ids)
    assert tokenizer_file == tmp_path / "tokenizer.json"
    assert_close(ours.pred_boxes, expected["pred_boxes"], atol=1e-3, rtol=0)
    assert_close(ours.logits[..., : ids.shape[1]], expected["pred_logits"][..., : ids.shape[1]], atol=1e-2, rtol=1e-3)


def test_another_file_is_refused_and_its_code_is_not_run(tmp_path):
    class Hostile:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"weight": torch.ones(1)}, tmp_path / "other.pth")
    torch.save({"model": Hostile()}, tmp_path / "hostile.pth")
    with pytest.raises(EngineError, match="not a checkpoint of segment-anything"):
        load_sam(tmp_path / "other.pth")
    with pytest.raises(EngineError, match="not a readable checkpoint"):
        load_sam(tmp_path / "hostile.pth")
    assert not (tmp_path / "ran").exists()
