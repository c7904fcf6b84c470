"""Gradient descent that can be killed and continued, and the export of its result."""

import io
import logging
import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from facelm.methods.network.trunk import HAS_BFLOAT16
from facelm.runtime.messages import progress
from facelm.runtime.threads import single_threaded_blas

log = logging.getLogger(__name__)
_WARM_UP_STEPS = 100
_SAVE_EVERY_SECONDS = 60
_REPORTS = 40
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Checkpoint(Protocol):
    """Where an unfinished run is kept."""

    def read(self) -> bytes | None: ...
    def write(self, state: bytes) -> None: ...


class _Muon(torch.optim.Optimizer):
    """Momentum, made orthogonal (Jordan et al. 2024). PyTorch's own takes no convolutions, and always uses 16 bits."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 0.1)
            direction = _orthogonal(weights.grad.lerp(momentum, 0.9).flatten(1))
            weights.mul_(1 - group["lr"] * _WEIGHT_DECAY)
            # At this scale a step is as long as one of AdamW.
            weights.sub_(direction.view(weights.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if HAS_BFLOAT16 else torch.float32)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix.float()


def descend(
    model: nn.Module,
    loss: Callable[[np.random.Generator, float], Tensor],
    steps: int,
    rate: float,
    seed: int,
    checkpoint: Checkpoint,
    assess: Callable[[], str],
) -> None:
    """Train in place. `assess` describes the fit on what is held out.

    `loss` draws a batch from its generator, and is told what share of the run is done.
    """
    torch.set_flush_denormal(True)
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    learned = [weights for weights in model.parameters() if weights.requires_grad]
    is_matrix = [weights.ndim == 4 and min(weights.shape[:2]) >= 32 for weights in learned]
    optimisers = [
        _Muon([each for each, chosen in zip(learned, is_matrix) if chosen], {"lr": rate}),
        torch.optim.AdamW([each for each, chosen in zip(learned, is_matrix) if not chosen], weight_decay=0, fused=True),
    ]
    parts: list[nn.Module | torch.optim.Optimizer] = [model, *optimisers]
    first = 0
    if stored := checkpoint.read():
        first, *states = torch.load(io.BytesIO(stored), weights_only=True)
        for part, state in zip(parts, states):
            part.load_state_dict(state)
        log.info("continuing from step %d of %d", first, steps)
    saved = time.monotonic()
    with single_threaded_blas():
        for step in progress(range(first, steps), "training"):
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = rate * min((step + 1) / min(_WARM_UP_STEPS, steps), 1 - step / steps)
            model.train().zero_grad()
            loss(np.random.default_rng([seed, step]), step / steps).backward()
            for optimiser in optimisers:
                optimiser.step()
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS or step + 1 == steps:
                buffer, saved = io.BytesIO(), time.monotonic()
                torch.save([step + 1, *(part.state_dict() for part in parts)], buffer)
                checkpoint.write(buffer.getvalue())
            if (step + 1) % max(100, steps // _REPORTS) == 0 or step + 1 == steps:
                with torch.no_grad():
                    model.eval()
                    log.info("step %d of %d: %s", step + 1, steps, assess())
    model.eval()
