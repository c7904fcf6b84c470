"""Where networks train: on the processor or, if PyTorch finds one, on an NVIDIA GPU."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from facelm.runtime.threads import available_cores

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
HAS_BFLOAT16 = ON_GPU or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
_STEPS_BEFORE_RECORDING = 3


def quick_precision(module: nn.Module) -> torch.autocast:
    """Training runs in 16 bits where that is faster."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=module.training and HAS_BFLOAT16, cache_enabled=False)


class _Drawn(Dataset[Any]):
    def __init__(self, draw: Callable[[int], Any]) -> None:
        self._draw = draw

    def __getitem__(self, number: int) -> Any:
        return self._draw(number)


def drawn_ahead(draw: Callable[[int], Any], numbers: range) -> Iterator[Any]:
    """What `draw` gives for each number, with tensors for its arrays. It takes every core to keep a GPU busy."""
    forks = ON_GPU and "fork" in torch.multiprocessing.get_all_start_methods()
    if forks and numbers:
        draw(numbers[0])  # What it prepares on its first call is then shared.
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0 if forks else threads)  # Its threads do not survive a fork.
    try:
        yield from DataLoader(
            _Drawn(draw),
            batch_size=None,
            sampler=numbers,
            num_workers=max(1, available_cores() - 1) if forks else 0,
            multiprocessing_context="fork" if forks else None,
            pin_memory=ON_GPU,
        )
    finally:
        cv2.setNumThreads(threads)


class Replayed:
    """A step on batches of one size. A GPU records it once, or launching its small kernels would take most time."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self._step, self._calls = step, 0

    def __call__(self, batch: Sequence[Tensor]) -> Tensor:
        if not ON_GPU:
            return self._step(*batch)
        self._calls += 1
        if self._calls == 1:
            torch.backends.cudnn.benchmark = True
            self._inputs, self._stream = [part.to(DEVICE) for part in batch], torch.cuda.Stream()
        for own, part in zip(self._inputs, batch):
            own.copy_(part, non_blocking=True)
        if self._calls <= _STEPS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                return self._step(*self._inputs).cpu()
        if self._calls == _STEPS_BEFORE_RECORDING + 1:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._output = self._step(*self._inputs)
        self._graph.replay()
        return self._output.cpu()


@torch.no_grad()
def in_pieces(module: nn.Module, pixels: Tensor, size: int = 64) -> Any:
    """A module's output, or each of its outputs, for many images."""
    outputs = [module(piece.to(DEVICE)) for piece in pixels.split(size)]
    if isinstance(outputs[0], Tensor):
        return torch.cat(outputs).cpu()
    return [torch.cat(own).cpu() for own in zip(*outputs)]
