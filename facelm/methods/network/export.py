"""From a trained module to a graph that runs without PyTorch, mostly in 8 bits."""

import copy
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
from facelm.runtime.graphs import Graph, graph_input


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: Array) -> None:
        # The full range of levels makes the first layer's 8-bit input the pixels themselves.
        extremes = examples[0].copy()
        extremes[0, 0], extremes[-1, -1] = 0, 255
        self._left = iter([extremes, *examples])

    def get_next(self) -> dict[str, Array] | None:
        return next((graph_input(example) for example in self._left), None)


def exported(module: nn.Module, examples: Array, in_bytes: Sequence[str], *, any_size: bool) -> Graph:
    """The graph takes one image like the RGB `examples`, whose ranges quantise the layers named by `in_bytes`."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        plain, quantised = Path(folder, "plain.onnx"), Path(folder, "quantised.onnx")
        torch.onnx.export(
            _with_fourth_channel(module),
            (torch.from_numpy(graph_input(examples[0])["pixels"]),),
            plain,
            input_names=["pixels"],
            dynamic_axes={"pixels": {1: "height", 2: "width"}} if any_size else None,
            opset_version=17,
            dynamo=False,
        )
        logging.disable(
            logging.WARNING
        )  # The quantiser advises, through the root logger, on steps that are not needed.
        try:
            quantization.quantize_static(
                plain,
                quantised,
                _Examples(examples),
                per_channel=True,
                reduce_range=True,  # Without VNNI, pairs of products are summed in 16 bits, which 7 cannot overflow.
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=[
                    node.name for node in onnx.load(plain).graph.node if node.name.startswith(tuple(in_bytes))
                ],
                op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
            )
        finally:
            logging.disable(logging.NOTSET)
        return Graph(np.frombuffer(_fed_directly(onnx.load(quantised)).SerializeToString(), np.uint8))


def _with_fourth_channel(module: nn.Module) -> nn.Module:
    module = copy.deepcopy(module).eval()
    stem = module.get_submodule("trunk.stem.conv")
    stem.weight = nn.Parameter(nn.functional.pad(stem.get_parameter("weight"), (0, 0, 0, 0, 0, 1)))
    return module


def _fed_directly(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without the steps that turn the pixels into floats, and those back into the same bytes."""
    nodes = list(model.graph.node)
    first = next(index for index, node in enumerate(nodes) if node.op_type == "QuantizeLinear")
    unused, needed = [], {nodes[first].input[0]}
    for node in reversed(nodes[:first]):
        if needed & set(node.output):
            needed |= set(node.input)
            unused.append(node)
    nodes[first].CopyFrom(onnx.helper.make_node("Transpose", ["pixels"], nodes[first].output, perm=[0, 3, 1, 2]))
    for node in unused:
        model.graph.node.remove(node)
    return model
