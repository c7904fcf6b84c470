"""Usage: python -m benchmarks DATA FOLDER [SECTION...]. Run it on an idle Linux machine."""

import sys
from pathlib import Path

from benchmarks import accuracy, scale, speed
from benchmarks.measure import Bench
from facelm.core.errors import FacelmError

_ALL = (
    accuracy.accuracy, accuracy.robustness, accuracy.profiles, accuracy.own_scheme, accuracy.samplers,
    speed.faces, speed.photos, speed.start_up, scale.batches, scale.commands, scale.exemplars,
)  # fmt: skip
SECTIONS = {section.__name__: section for section in _ALL}


def main(data: str, folder: str, *wanted: str) -> None:
    if not set(wanted) <= SECTIONS.keys():
        sys.exit(f"the sections are {', '.join(SECTIONS)}")
    bench = Bench(Path(data), Path(folder))
    bench.out.mkdir(parents=True, exist_ok=True)
    for name in wanted or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__ or ''}", flush=True)
        for what, figure in SECTIONS[name](bench):
            print(f"  {what:52} {figure}", flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except FacelmError as error:
        sys.exit(str(error))
