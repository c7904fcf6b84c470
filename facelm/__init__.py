"""Facial landmarks on a CPU. Each function does what the command of its name does; see docs/reference.md.

Names are imported when first used, so that `import facelm` and `facelm --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facelm.errors import FacelmError as FacelmError
    from facelm.evaluation.scoring import Score as Score
    from facelm.formats.results import read_results as read_results
    from facelm.formats.toml import load_config as load_config
    from facelm.pipeline import Localizer as Localizer
    from facelm.records import Face as Face
    from facelm.records import Record as Record
    from facelm.records import Summary as Summary
    from facelm.settings import Config as Config
    from facelm.stages.evaluating import evaluate as evaluate
    from facelm.stages.evaluating import report as report
    from facelm.stages.exporting import export as export
    from facelm.stages.inspecting import info as info
    from facelm.stages.localizing import build_tables as build_tables
    from facelm.stages.localizing import localize as localize
    from facelm.stages.localizing import localize_to as localize_to
    from facelm.stages.pictures import draw as draw
    from facelm.stages.training import build_db as build_db
    from facelm.stages.training import train_detector as train_detector
    from facelm.stages.training import train_refiner as train_refiner
    from facelm.stages.training import train_svm as train_svm
    from facelm.stages.training import train_weights as train_weights
    from facelm.stages.whole_model import train as train

_EXPORTS = {
    "errors": ("FacelmError",),
    "evaluation.scoring": ("Score",),
    "formats.results": ("read_results",),
    "formats.toml": ("load_config",),
    "pipeline": ("Localizer",),
    "records": ("Face", "Record", "Summary"),
    "settings": ("Config",),
    "stages.evaluating": ("evaluate", "report"),
    "stages.exporting": ("export",),
    "stages.inspecting": ("info",),
    "stages.localizing": ("build_tables", "localize", "localize_to"),
    "stages.pictures": ("draw",),
    "stages.training": ("build_db", "train_detector", "train_refiner", "train_svm", "train_weights"),
    "stages.whole_model": ("train",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'facelm' has no attribute {name!r}")
    return getattr(import_module(f"facelm.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
