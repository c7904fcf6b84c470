"""What each kind of model artifact holds. These names are the file format, and must never change.

An entry is "type shape", such as "f4 V,32". A letter in a shape stands for one length throughout its group, L for the
scheme's points, and * for any. "i" is a whole number of any width. Entries fill their class's fields in order, so
those can be renamed freely. A list stands for numbered groups.
"""

from collections.abc import Callable, Iterator
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, NamedTuple

import h5py
import numpy as np

from facelm.core.geometry import Array


class Group(NamedTuple):
    made_into: str  # Imported only when needed.
    entries: dict[str, Any]


def _group(made_into: str, /, **entries: Any) -> Group:
    return Group(f"facelm.{made_into}", entries)


_LINEAR = _group("runtime.dense:Linear", weights="i1 B,*,32", scales="f4 B,32", offsets="f4 B,32")
_DENSE = _group("runtime.dense:Network", direct=_LINEAR, layers=[_LINEAR], outputs="i")
_GRAPH = _group("runtime.graphs:Graph", onnx="u1 *")
_PROBES = _group("features.probes:Probes", cell="f8", stride="i", projection=_LINEAR)
_VOCABULARY = _group(
    "features.vocabulary:Vocabulary",
    stride="i", span="i", axes="f4 128,32", branches="i *", centroids="f4 G,32,16", biases="f4 G,16",
)  # fmt: skip
_SAMPLER = _group("methods.voting.database:Sampler", vocabulary=_VOCABULARY, face_pixels="i", mean="c16 *")
_INDEX = _group(
    "features.retrieval:ExemplarIndex",
    starts="i *", words="u2 F", places="u1 F,2", repeats="u1 F", posting_starts="i *", postings="i *",
    rarity="f4 *", norms="f4 *", tolerance="f8",
)  # fmt: skip
_POSE = _group(
    "methods.gibbs.model:ShapeModel",
    mean="c16 L", basis_counts="i L", bases="i L,K,3", gaussians="f8 L,K,5", rules="i1 L,2,L",
)  # fmt: skip
_PLACES = _group("methods.refine.cascade:Layout", mean="c16 L", modes="f8 *,*", landmarks="i *", anchors="c16 *")
_STAGE = _group("methods.refine.cascade:Stage", probes=_PROBES, network=_DENSE, unit="f8")
_VOTES = _group("methods.detect.proposals:VoteTables", vocabulary=_VOCABULARY, votes="i1 *,100,8", offsets="f4 8")
_CHECK = _group("methods.detect.detector:Check", probes=_PROBES, points="c16 *", network=_DENSE)

LAYOUTS = {
    "database": _group(
        "methods.voting.database:Database",
        sampler=_SAMPLER, index=_INDEX, images="u1 E,S,S", shapes="c8 E,L", labelled="b1 E,L", origins="i E",
    ),
    "weights": _group(
        "methods.voting.weights:WeightStore",
        sampler=_SAMPLER, index=_INDEX, shapes="c8 E,L", weight_starts="i *", landmarks="i W", weights="u1 W",
    ),
    "svm": _group(
        "methods.gibbs.model:GibbsModel",
        poses=[_POSE], weights="f4 384,C", biases="f4 C", unary_weight="f8", face_pixels="i", cell_pixels="i",
        working_pixels="i", scales="f8 *",
    ),
    "refiner": _group(
        "methods.refine.cascade:Refiner",
        layout=_PLACES, stages=[_STAGE], judge=_STAGE, mirror_order="i *", calibration="f8 4", support="f8 2",
    ),
    "detector": _group(
        "methods.detect.detector:Detector",
        tables=_VOTES, checks=[_CHECK], sampler=_SAMPLER, exemplars=_INDEX, calibration="f8 3", placement="c16 2",
    ),
    "network": _group(
        "methods.network.landmarks:LandmarkNetwork", graph=_GRAPH, mean="c16 N", mapping="f8 *,N",
        mirror_order="i *", confidence_weights="f8 *", presence_weights="f8 7", error_modes="f8 *,*",
    ),
    "network_detector": _group(
        "methods.network.detector:NetworkDetector",
        graph=_GRAPH, placement="c16 2", verifiers=[_GRAPH], calibration="f8 6",
    ),
    "eyes": _group("methods.network.eyes:EyeNetwork", graph=_GRAPH, closed_weights="f8 3", hidden_weights="f8 2"),
    "polisher": _group(
        "methods.refine.polish:Polisher",
        layout=_PLACES, stages=[_STAGE], mirror_order="i *", templates="f4 *,*,128", error_weights="f8 8",
        point_offsets="f8 L", confidence_weights="f8 3", gate="f8 2", error_modes="f8 *,*", tolerance="f8",
        lean="f8",
    ),
    "habits": _group("methods.detect.specimens:SpecimenPrior", count="i", frames="c16 *,2", sizes="f8 2"),
    "pose": _group(
        "faces.pose:PoseModel", centres="f8 N,D", weights="f8 N,*", projection="f8 *,D",
    ),
}  # fmt: skip


def leaves(value: Any, layout: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """Each dataset's name and content, in the order that fingerprints use."""
    if isinstance(layout, Group):
        for (key, inner), field in zip(layout.entries.items(), fields(value), strict=True):
            yield from leaves(getattr(value, field.name), inner, f"{name}/{key}")
    elif isinstance(layout, list):
        for number, item in enumerate(value):
            yield from leaves(item, layout[0], f"{name}/{number}")
    else:
        yield name, np.asarray(value)


def build(node: Any, layout: Any, lengths: dict[str, int], read: Callable[[h5py.Dataset], Any]) -> Any:
    """Raises ValueError if a dataset is not as declared."""
    if isinstance(layout, Group):
        own = {"L": lengths["L"]}
        # An empty list leaves no group behind.
        entries = [
            build(node.get(key, ()) if isinstance(inner, list) else node[key], inner, own, read)
            for key, inner in layout.entries.items()
        ]
        return resolve_name(layout.made_into)(*entries)
    if isinstance(layout, list):
        return tuple(build(node[str(number)], layout[0], lengths, read) for number in range(len(node)))
    kind, _, shape = layout.partition(" ")
    axes = shape.split(",") if shape else []
    wanted = tuple(
        int(axis) if axis.isdecimal() else length if axis == "*" else lengths.setdefault(axis, length)
        for axis, length in zip(axes, node.shape, strict=True)
    )
    if node.shape != wanted or not (node.dtype.kind in "iu" if kind == "i" else node.dtype == np.dtype(kind)):
        raise ValueError(f"a dataset is {node.dtype} {node.shape}, not {layout}")
    return read(node)
