"""Usage: python -m benchmarks DATA FOLDER [SECTION...]. Run it on an idle Linux machine."""

import sys
from pathlib import Path

from benchmarks import accuracy, eyes, finding, fitting, hiding, own_schemes, scale, speed, tracking, video_speed
from benchmarks.check_data import shortfalls
from benchmarks.measure import Bench
from facelm.core.errors import FacelmError

# Each section, and the sets that it needs besides 300-W.
_NEEDS = {
    accuracy.accuracy: (),
    accuracy.whole_photos: (),
    accuracy.robustness: (),
    accuracy.samplers: ("imm", "backgrounds"),
    finding.finding: ("wider", "fairface"),
    finding.detectors: ("wider",),
    hiding.hiding: ("wider",),
    eyes.eyes: ("eyes",),
    eyes.blinks: ("videos",),
    tracking.identities: ("backgrounds",),
    fitting.mirrors: (),
    fitting.confidence: ("merl_rav",),
    fitting.turned_heads: ("merl_rav",),
    fitting.pose: ("head_pose",),
    fitting.corrections: (),
    own_schemes.wings: ("wings", "backgrounds"),
    own_schemes.own_faces: ("imm", "backgrounds"),
    own_schemes.five_points: ("backgrounds",),
    speed.faces: (),
    speed.photos: (),
    speed.start_up: (),
    video_speed.video: ("videos",),
    video_speed.long_video: ("videos",),
    video_speed.threads: ("videos",),
    video_speed.steadiness: ("videos",),
    scale.batches: (),
    scale.records: (),
    scale.memory: (),
    scale.commands: ("imm",),
    scale.exemplars: (),
}
SECTIONS = {section.__name__: section for section in _NEEDS}


def main(data: str, folder: str, *wanted: str) -> None:
    if not set(wanted) <= SECTIONS.keys():
        sys.exit(f"the sections are {', '.join(SECTIONS)}")
    bench = Bench(Path(data), Path(folder))
    bench.out.mkdir(parents=True, exist_ok=True)
    for name in wanted or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__ or ''}", flush=True)
        if missing := [needed for needed in _NEEDS[SECTIONS[name]] if shortfalls(bench.data, needed)]:
            print(f"  skipped: {' and '.join(missing)} missing; see make check-data")
            continue
        for what, figure in SECTIONS[name](bench):
            print(f"  {what:52} {figure}", flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except FacelmError as error:
        sys.exit(str(error))
