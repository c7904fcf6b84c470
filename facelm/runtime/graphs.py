"""Running a convolutional network, which is stored as an ONNX graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from facelm.core.geometry import Array


@dataclass(frozen=True)
class Graph:
    onnx: Array  # uint8

    def __call__(self, pixels: Array) -> list[Array]:
        """The outputs for uint8 RGB (N, H, W, 3). Threads may call it at once."""
        return self._session.run(None, {"pixels": pixels})

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Photos run in parallel instead, so that a result never depends on how the work was shared.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It keeps a plan for every size of input.
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.onnx.tobytes(), options, ["CPUExecutionProvider"])
