"""Every kind of stage. A new kind needs its method, its layout in `io/layouts.py` and a row here."""

from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

Method = Literal["network", "voting", "gibbs"]


class Kind(NamedTuple):
    role: Literal["detector", "finder", "fitter", "measure"]
    runner: str  # Imported only where the model runs, which a run's parent process does not.
    methods: tuple[Method, ...] = ("network", "voting", "gibbs")  # Those that it runs with.
    begins: Method | None = None
    reads: tuple[str, ...] = ()  # Of the settings that only some stages act on: a table, or a table and a key.

    def build(self, *arguments: Any) -> Any:
        return resolve_name(f"facelm.{self.runner}")(*arguments)


# A model has one detector, which a finder may stand in for. Fitters run in this order, and of the methods that a model
# has, the first is its default.
KINDS = {
    "detector": Kind("detector", "pipeline.finders:WordVoteFinder"),
    "network_detector": Kind("detector", "pipeline.finders:NetworkFinder"),
    "yunet": Kind("detector", "pipeline.finders:YuNetFinder"),
    "habits": Kind("finder", "pipeline.finders:SpecimenFinder"),
    "network": Kind("fitter", "pipeline.fitters:NetworkFitter", ("network",), "network", ("search.retries",)),
    "weights": Kind("fitter", "pipeline.fitters:VotingFitter", ("voting",), "voting", ("search",)),
    "svm": Kind(
        "fitter", "pipeline.fitters:GibbsFitter", ("gibbs",), "gibbs", ("sampling", "search.retries", "search.realign")
    ),
    "refiner": Kind("fitter", "pipeline.fitters:RefinerFitter", ("voting", "gibbs"), None, ("search.retries",)),
    "polisher": Kind("fitter", "pipeline.fitters:PolisherFitter"),
    "eyes": Kind("measure", "pipeline.fitters:EyeFitter"),
    "pose": Kind("measure", ""),
}


def kinds_of(*roles: str) -> list[str]:
    return [name for name, kind in KINDS.items() if kind.role in roles]
