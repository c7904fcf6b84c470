"""From a trained module to a graph that runs without PyTorch, mostly in 8 bits."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import nn

from facelm.core.geometry import Array
from facelm.runtime.graphs import Graph, graph_input

_STEM = "trunk.stem.conv"


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, examples: Array) -> None:
        # The full range of levels makes the first layer's 8-bit input the pixels themselves.
        extremes = examples[0].copy()
        extremes[0, 0], extremes[-1, -1] = 0, 255
        self._left = iter([extremes, *examples])

    def get_next(self) -> dict[str, Array] | None:
        return next((graph_input(example[None]) for example in self._left), None)


def exported(
    module: nn.Module, examples: Array, in_bytes: Sequence[str], *, any_size: bool = False, any_count: bool = False
) -> Graph:
    """The graph takes images like the RGB `examples`, whose ranges quantise the submodules named by `in_bytes`."""
    free = torch.export.Dim.DYNAMIC
    axes = {1: free, 2: free} if any_size else {0: free} if any_count else {}
    pixels = torch.from_numpy(graph_input(examples[[0, 0] if any_count else [0]])["pixels"])
    with tempfile.TemporaryDirectory() as folder, _without_advice():
        plain, quantised = Path(folder, "plain.onnx"), Path(folder, "quantised.onnx")
        program = torch.onnx.export(
            _with_fourth_channel(module), (pixels,), input_names=["pixels"], dynamic_shapes=(axes,), verbose=False
        )
        assert program
        model = program.model_proto
        chosen = _convolutional_part(model.graph, in_bytes)
        onnx.save(_without_notes(model), plain)
        quantization.quantize_static(
            plain,
            quantised,
            _Examples(examples),
            per_channel=True,
            reduce_range=True,  # Without VNNI, pairs of products are summed in 16 bits, which 7 cannot overflow.
            activation_type=quantization.QuantType.QUInt8,
            nodes_to_quantize=chosen,
            op_types_to_quantize=["Conv", "Add", "Relu", "Resize"],
        )
        return Graph(np.frombuffer(_fed_directly(onnx.load(quantised)).SerializeToString(), np.uint8))


@contextmanager
def _without_advice() -> Iterator[None]:
    """The exporter and the quantiser remark on steps that are not needed here."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _convolutional_part(graph: onnx.GraphProto, submodules: Sequence[str]) -> list[str]:
    """The names of those submodules' convolutions, of their rectifiers, and of all that leads to them.

    The rest stays in floats: in 8 bits, a coordinate would move in steps of half a pixel.
    """
    own = [node for node in graph.node if node.op_type == "Conv" and node.input[1].partition(".")[0] in submodules]
    needed = {node.output[0] for node in own}
    needed |= {node.output[0] for node in graph.node if node.op_type == "Relu" and node.input[0] in needed}
    for node in reversed(graph.node):
        if needed & set(node.output):
            needed |= set(node.input)
    return [node.name for node in graph.node if needed & set(node.output)]


def _without_notes(model: onnx.ModelProto) -> onnx.ModelProto:
    """They hold paths of the machine that trained it."""
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model


def _with_fourth_channel(module: nn.Module) -> nn.Module:
    module = copy.deepcopy(module).eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    stem = module.get_submodule(_STEM)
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
