"""Facial landmarks on a CPU. Each function does what the command of its name does; see docs/reference.md.

Names are imported when first used, so that `import facelm` and `facelm --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facelm.api.blur import blur as blur
    from facelm.api.build_db import build_db as build_db
    from facelm.api.build_tables import build_tables as build_tables
    from facelm.api.check import check as check
    from facelm.api.crop import crop as crop
    from facelm.api.crop import crop_face as crop_face
    from facelm.api.draw import draw as draw
    from facelm.api.evaluate import evaluate as evaluate
    from facelm.api.export import export as export
    from facelm.api.filter import filter as filter
    from facelm.api.filter import filter_records as filter_records
    from facelm.api.info import info as info
    from facelm.api.localize import localize as localize
    from facelm.api.localize import localize_to as localize_to
    from facelm.api.report import report as report
    from facelm.api.review import serve_review as serve_review
    from facelm.api.table import to_dataframe as to_dataframe
    from facelm.api.timeline import timeline as timeline
    from facelm.api.train import train as train
    from facelm.api.train_detector import train_detector as train_detector
    from facelm.api.train_network import train_network as train_network
    from facelm.api.train_polisher import train_polisher as train_polisher
    from facelm.api.train_pose import train_pose as train_pose
    from facelm.api.train_refiner import train_refiner as train_refiner
    from facelm.api.train_svm import train_svm as train_svm
    from facelm.api.train_weights import train_weights as train_weights
    from facelm.core.errors import FacelmError as FacelmError
    from facelm.core.records import Face as Face
    from facelm.core.records import Record as Record
    from facelm.core.records import Summary as Summary
    from facelm.core.schemes import Scheme as Scheme
    from facelm.core.settings import Config as Config
    from facelm.evaluation.checks import Finding as Finding
    from facelm.evaluation.scoring import Score as Score
    from facelm.io.results.files import read_results as read_results
    from facelm.io.toml import load_config as load_config
    from facelm.io.toml import load_scheme as load_scheme
    from facelm.pipeline.localizer import Localizer as Localizer
    from facelm.timelines.writing import Timeline as Timeline
    from facelm.tracking.tracker import Tracker as Tracker

__version__ = "0.3.0"
_EXPORTS = {
    "api.blur": ("blur",),
    "api.build_db": ("build_db",),
    "api.build_tables": ("build_tables",),
    "api.check": ("check",),
    "api.crop": ("crop", "crop_face"),
    "api.draw": ("draw",),
    "api.evaluate": ("evaluate",),
    "api.export": ("export",),
    "api.filter": ("filter", "filter_records"),
    "api.info": ("info",),
    "api.localize": ("localize", "localize_to"),
    "api.report": ("report",),
    "api.review": ("serve_review",),
    "api.table": ("to_dataframe",),
    "api.timeline": ("timeline",),
    "api.train": ("train",),
    "api.train_detector": ("train_detector",),
    "api.train_network": ("train_network",),
    "api.train_polisher": ("train_polisher",),
    "api.train_pose": ("train_pose",),
    "api.train_refiner": ("train_refiner",),
    "api.train_svm": ("train_svm",),
    "api.train_weights": ("train_weights",),
    "core.errors": ("FacelmError",),
    "core.records": ("Face", "Record", "Summary"),
    "core.schemes": ("Scheme",),
    "core.settings": ("Config",),
    "evaluation.checks": ("Finding",),
    "evaluation.scoring": ("Score",),
    "io.results.files": ("read_results",),
    "io.toml": ("load_config", "load_scheme"),
    "pipeline.localizer": ("Localizer",),
    "timelines.writing": ("Timeline",),
    "tracking.tracker": ("Tracker",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'facelm' has no attribute {name!r}")
    return getattr(import_module(f"facelm.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
