"""Running a convolutional network, which is stored as an ONNX graph."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2

from facelm.core.errors import FacelmError
from facelm.core.geometry import Array

# Or importing ONNX Runtime would store an identifier of the machine, and queue reports for its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@dataclass(frozen=True)
class Graph:
    onnx: Array  # uint8

    def __post_init__(self) -> None:
        # A tensor that is kept outside the graph gives its file under this key.
        if b"location" in self.onnx.tobytes():
            raise FacelmError("its network names external data, which would be read from another file")

    def __reduce__(self) -> tuple[type, tuple[Array]]:
        return Graph, (self.onnx,)  # A session cannot be pickled.

    def __call__(self, pixels: Array) -> list[Array]:
        """The outputs for uint8 RGB images (N, H, W, 3). Threads may call it at once."""
        return self._session.run(None, graph_input(pixels))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # On Windows they go through the system instead.
        options = onnxruntime.SessionOptions()
        # Photos run in parallel instead, so that a result never depends on how the work was shared.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It keeps a plan for every size of input.
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.onnx.tobytes(), options, ["CPUExecutionProvider"])


def graph_input(pixels: Array) -> dict[str, Array]:
    """A fourth channel, which the weights ignore, lets the first layer use the fast 8-bit kernel."""
    rows = cv2.cvtColor(pixels.reshape(-1, *pixels.shape[2:]), cv2.COLOR_RGB2RGBA)
    return {"pixels": rows.reshape(*pixels.shape[:3], 4)}
