"""Training a head with the backbones frozen: AdamW, seeded and resumable."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from flawscope.errors import FlawscopeError
from flawscope.io import cache
from flawscope.io.atomic import replacing
from flawscope.learning import examples as sources
from flawscope.learning.batches import Batch, Batches
from flawscope.learning.features import cached_features
from flawscope.learning.head import Head
from flawscope.learning.losses import DCS_WEIGHTS, EXPERT_WEIGHTS, kind_loss, segmentation_loss, verdict_loss
from flawscope.learning.prompting import Prompter
from flawscope.learning.text import TextEncoder
from flawscope.models import presets, weights
from flawscope.models.heads import HeadCard
from flawscope.models.presets import Preset
from flawscope.progress import track
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.openvino import cpu_has_bf16
from flawscope.runtimes.target import Target
from flawscope.stages.fineprompt import plain_prompts

_CHECKPOINT_EVERY = 50
_DESCRIPTIONS, _DESCRIPTIONS_WITH_GRADIENT = 12, 4
_KIND_WEIGHT, _TOKEN_RATE = 0.02, 1e-4


@dataclass(frozen=True)
class Schedule:
    examples: int  # to generate, where no data is given
    epochs: float
    learning_rate: float
    # The share of the steps, at the end, that also learn the prompt tokens. Each costs a pass through the text encoder.
    prompt_share: float
    verdict_weight: float = 0
    batch_size: int = 8
    seed: int = 0
    fineprompt: bool = True
    adci: bool = True
    star: bool = False


SCHEDULES = {
    # Longer training fits generated parts better, and real ones worse.
    "fast": Schedule(examples=6000, epochs=1.25, learning_rate=2e-3, prompt_share=0.03, verdict_weight=0.04),
    "expert-zoom": Schedule(examples=1000, epochs=6, learning_rate=1e-3, prompt_share=1, adci=False, star=True),
    "dcs": Schedule(examples=2000, epochs=6, learning_rate=1e-4, prompt_share=1),  # the paper's
}


@dataclass
class _Run:
    head: Head
    optimiser: torch.optim.Optimizer
    losses: list[float] = field(default_factory=list)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            torch.save([self.head.state_dict(), self.optimiser.state_dict(), self.losses], partial)

    def resume(self, path: Path) -> None:
        head, optimiser, self.losses = torch.load(path, map_location="cpu", weights_only=True)
        self.head.load_state_dict(head)
        self.optimiser.load_state_dict(optimiser)


def schedule_for(preset: str, **changes: Any) -> Schedule:
    return replace(
        SCHEDULES[presets.named(preset).name], **{name: value for name, value in changes.items() if value is not None}
    )


def train(
    preset: Preset, data: Path | None, schedule: Schedule, folder: Path, target: Target, device: str | None
) -> Path:
    """Train, or go on with a run of the same settings in `folder`, and give the head's file."""
    device = _device(device)
    encoder, text = graph_card(preset.encoder), graph_card(preset.text)
    side = preset.side_patches * encoder.patch_px
    examples = sources.labelled(data) if data else sources.generated(schedule.examples, schedule.seed, side)
    features = cached_features(examples, preset, target, folder / "features", star=schedule.star)
    text_encoder = TextEncoder(weights.fetch(preset.text.source)).to(device)
    card = HeadCard(
        stages=len(features.stages[0]),
        patch_width=features.stages[0].shape[-1],
        text_width=text_encoder.width,
        token_width=text_encoder.token_width,
        fineprompt=schedule.fineprompt,
        adci=schedule.adci,
        star=schedule.star,
        encoder_digest=encoder.digest,
        text_digest=text.digest,
        trained_on=examples.title,
    )
    torch.manual_seed(schedule.seed)
    head = Head(card).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    tokens = list(head.tokens.parameters())
    rest = [weight for name, weight in head.named_parameters() if not name.startswith("tokens.")]
    groups: list[dict[str, Any]] = [{"params": rest}, {"params": tokens, "lr": _TOKEN_RATE}]
    run = _Run(head, torch.optim.AdamW(groups, weight_decay=0.05, fused=True))
    positions = preset.detector is not None
    code = cache.code_digest("flawscope.learning:*.py")
    settings = cache.fingerprint(asdict(schedule), card.model_dump(), examples.key, positions, target.precision, code)
    checkpoint = folder / "checkpoints" / f"{settings}.pt"
    if checkpoint.exists():
        run.resume(checkpoint)

    batches = Batches(features, schedule.batch_size, schedule.seed, generated=examples.generated, positions=positions)
    prompter = Prompter(text_encoder)
    steps = math.ceil(schedule.epochs * len(features.stages) / schedule.batch_size)
    for step in track(range(len(run.losses), steps), "Training"):
        learns_prompt = schedule.fineprompt and step >= steps * (1 - schedule.prompt_share)
        count = _DESCRIPTIONS_WITH_GRADIENT if learns_prompt else _DESCRIPTIONS
        torch.manual_seed(schedule.seed * steps + step)  # for dropout, alike in a resumed run
        batch = batches.draw(step, count, shared_prompts=learns_prompt)
        run.optimiser.param_groups[0]["lr"] = schedule.learning_rate * _warm_then_cosine(step / steps)
        loss = _loss(head, batch, features.step, _texts(head, batch, prompter, learns_prompt), schedule)
        if not loss.isfinite():
            raise FlawscopeError(f"The loss is {loss.item()} at step {step}. Train with a lower --learning-rate.")
        run.optimiser.zero_grad()
        loss.backward()
        run.optimiser.step()
        run.losses.append(loss.item())
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == steps:
            run.save(checkpoint)

    usual = SCHEDULES[preset.name]
    name = preset.name + "-no-fineprompt" * (not schedule.fineprompt) + "-no-adci" * (schedule.adci < usual.adci)
    name += "-star" * (schedule.star > usual.star)
    _plot(run.losses, folder / f"{name}-loss.png")
    head.save(folder / f"{name}.safetensors")
    return folder / f"{name}.safetensors"


def _device(asked: str | None) -> str:
    usable = ["cuda"] * torch.cuda.is_available() + ["cpu"]
    if asked not in (None, *usable):
        raise FlawscopeError(f"torch cannot use the device {asked!r} here. Choose one of: {', '.join(usable)}.")
    return asked or usable[0]


def _warm_then_cosine(progress: float) -> float:
    return min(0.05 + 10 * progress, 0.5 + 0.5 * math.cos(math.pi * progress))


def _texts(head: Head, batch: Batch, prompter: Prompter, learns_prompt: bool) -> torch.Tensor:
    if learns_prompt:
        return prompter.learned(batch.prompts[0], batch.products[0], head.tokens).expand(len(batch.prompts), -1, -1)
    prompts = batch.prompts if head.card.fineprompt else map(plain_prompts, batch.products)
    return torch.stack([prompter.frozen(each) for each in prompts])


def _loss(head: Head, batch: Batch, feature_step: float, texts: torch.Tensor, schedule: Schedule) -> torch.Tensor:
    device = texts.device
    halves = torch.cuda.is_bf16_supported() if device.type == "cuda" else cpu_has_bf16()
    with torch.autocast(device.type, torch.bfloat16, enabled=halves):
        dtype = torch.bfloat16 if halves else torch.float32
        stages = batch.stages.to(device).to(dtype) * feature_step
        logits, matches = head(stages, texts)
        maps = [logits]
        if head.star and batch.star:  # The head must also work without regions, since it is the expert that finds them.
            regions, anchors, cover = (each.to(device).to(dtype) for each in batch.star)
            maps.append(head(head.star(stages, regions * feature_step, anchors * feature_step, cover)[0], texts)[0])
    truth, shares = batch.truth.to(device), EXPERT_WEIGHTS if schedule.star else DCS_WEIGHTS
    loss = torch.stack([segmentation_loss(each.float(), truth, shares) for each in maps]).mean()
    loss = loss + schedule.verdict_weight * verdict_loss(logits.float(), truth)
    if head.card.fineprompt:
        loss = loss + _KIND_WEIGHT * kind_loss(matches.float(), truth, batch.kinds.to(device))
    return loss


def _plot(losses: list[float], path: Path) -> None:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    window = max(1, len(losses) // 30)
    axes.plot(losses, color="#b8c4d6", linewidth=0.5)
    axes.plot(
        np.arange(window - 1, len(losses)), np.convolve(losses, np.ones(window) / window, "valid"), color="#1c4e94"
    )
    axes.set(xlabel="step", ylabel="loss")
    figure.savefig(path, dpi=120)
