"""From a trained module to a graph that runs without PyTorch, with its trunk in 8 bits."""

import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from facelm.core.geometry import Array
from facelm.runtime.graphs import Graph


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: Array) -> None:
        self._left = iter(examples)

    def get_next(self) -> dict[str, Array] | None:
        return next(({"pixels": example[None]} for example in self._left), None)


def exported(module: nn.Module, examples: Array, free_axes: Sequence[int], in_bytes: Sequence[str]) -> Graph:
    """The graph takes one uint8 image like those of `examples`, but of any length along the free axes.

    The layers whose names start as one of `in_bytes` are quantised, to the ranges that the examples show.
    """
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        plain, quantised = Path(folder, "plain.onnx"), Path(folder, "quantised.onnx")
        axes = {"pixels": {axis: f"axis{axis}" for axis in free_axes}}
        example = (torch.from_numpy(examples[:1]),)
        torch.onnx.export(
            module.eval(), example, plain, input_names=["pixels"], dynamic_axes=axes, opset_version=17, dynamo=False
        )
        nodes = [node.name for node in onnx.load(plain).graph.node if node.name.startswith(tuple(in_bytes))]
        if not nodes:
            return Graph(np.frombuffer(plain.read_bytes(), np.uint8))
        logging.disable(
            logging.WARNING
        )  # The quantiser advises, through the root logger, on steps that are not needed.
        try:
            # Without VNNI, a processor sums pairs of products in 16 bits, which weights of 7 bits cannot overflow.
            quantization.quantize_static(
                plain,
                quantised,
                _Examples(examples),
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=nodes,
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            )
        finally:
            logging.disable(logging.NOTSET)
        return Graph(np.frombuffer(quantised.read_bytes(), np.uint8))
