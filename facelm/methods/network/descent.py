"""Gradient descent that can be killed and continued."""

import io
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from facelm.core.geometry import Array
from facelm.methods.network.device import DEVICE, HAS_BFLOAT16, ON_GPU, Replayed, drawn_ahead
from facelm.runtime.messages import progress
from facelm.runtime.threads import single_threaded_blas

log = logging.getLogger(__name__)
_WARM_UP_STEPS = 100
_SAVE_EVERY_SECONDS = 60
_REPORTS = 20
_WEIGHT_DECAY = 0.05
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Checkpoint(Protocol):
    """Where an unfinished run is kept."""

    def read(self) -> bytes | None: ...
    def write(self, state: bytes) -> None: ...


class Task(NamedTuple):
    """What a network is to learn."""

    # A batch of arrays, for a generator and the share of the run that is done. All batches have the same shapes.
    draw: Callable[[np.random.Generator, float], tuple[Array, ...]]
    loss: Callable[..., tuple[Tensor, Tensor]]  # From the batch's tensors; and what `review` needs to know.
    assess: Callable[[], str]  # Describes the fit on what is held out.
    review: Callable[[Any, Array], None] = lambda batch, findings: None  # So that mistakes are drawn again.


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
            weights.addcmul_(direction.view(weights.shape), group["lr"], value=-0.2 * max(direction.shape) ** 0.5)


def _orthogonal(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if HAS_BFLOAT16 else torch.float32)
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix.float()


def descend(model: nn.Module, task: Task, steps: int, rate: float, seed: int, checkpoint: Checkpoint) -> None:
    """Train in place. A submodule with a `pace` learns at that share of the rate."""
    torch.set_flush_denormal(True)
    model.to(DEVICE, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers, first = _optimisers(model), 0
    if stored := checkpoint.read():
        first, weights, *states = torch.load(io.BytesIO(stored), "cpu", weights_only=True)
        model.load_state_dict(weights)
        for optimiser, state in zip(optimisers, states):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        log.info("continuing from step %d of %d", first, steps)

    def learn(*batch: Tensor) -> Tensor:
        model.zero_grad()
        loss, findings = task.loss(*batch)
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
        return findings.detach()

    saved, take_step, left = time.monotonic(), Replayed(learn), range(first, steps)
    batches = drawn_ahead(lambda step: task.draw(np.random.default_rng([seed, step]), step / steps), left)
    model.train()
    with single_threaded_blas():
        for batch, step in zip(batches, progress(left, "training"), strict=True):
            for group in (group for optimiser in optimisers for group in optimiser.param_groups):
                group["lr"].fill_(group["pace"] * rate * min((step + 1) / min(_WARM_UP_STEPS, steps), 1 - step / steps))
            task.review(batch, take_step(batch).numpy())
            is_last = step + 1 == steps
            if time.monotonic() - saved > _SAVE_EVERY_SECONDS or is_last:
                buffer, saved = io.BytesIO(), time.monotonic()
                states = [] if is_last else [optimiser.state_dict()["state"] for optimiser in optimisers]
                torch.save([step + 1, model.state_dict(), *states], buffer)
                checkpoint.write(buffer.getvalue())
            if (step + 1) % max(100, steps // _REPORTS) == 0 or is_last:
                model.eval()
                log.info("step %d of %d: %s", step + 1, steps, task.assess())
                model.train()
    model.eval()


def _optimisers(model: nn.Module) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions' matrices, and AdamW for the rest."""
    paces = {weights: part.pace for part in model.modules() if hasattr(part, "pace") for weights in part.parameters()}
    learned = [weights for weights in model.parameters() if weights.requires_grad]
    matrices = {each for each in learned if each.ndim == 4 and min(each.shape[:2]) >= 32 and each not in paces}

    def group(members: list[Tensor], pace: Any = 1.0) -> dict[str, Any]:
        return {"params": members, "pace": pace, "lr": torch.zeros((), device=DEVICE)}

    others = [
        group([each for each in learned if each not in matrices and paces.get(each, 1.0) == pace], pace)
        for pace in dict.fromkeys([1.0, *paces.values()])
    ]
    return [
        _Muon([group([each for each in learned if each in matrices])], {}),
        torch.optim.AdamW(others, weight_decay=0, fused=True, capturable=ON_GPU),
    ]
