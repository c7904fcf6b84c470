"""List the training profiles (people 1 to 320) of the official CFP download as a CSV dataset."""

import csv
import sys
from pathlib import Path

import numpy as np

from facelm.io.outputs import writing_text

TRAINING_PEOPLE, POINTS = 320, 30


def convert(download: Path, output: Path) -> None:
    fiducials = sorted((download / "Data" / "Fiducials").glob("*/profile/*.txt"))
    if not fiducials:
        sys.exit(f"{download}: no Data/Fiducials/NNN/profile/KK.txt; see docs/benchmarks.md")
    with writing_text(output) as file:
        rows = csv.writer(file)
        rows.writerow(["image", *(f"{axis}_{point}" for point in range(POINTS) for axis in "xy")])
        for path in fiducials:
            if int(person := path.parts[-3]) <= TRAINING_PEOPLE:
                photo = download.absolute() / "Data" / "Images" / person / "profile" / f"{path.stem}.jpg"
                rows.writerow([photo, *(np.loadtxt(path, delimiter=",").ravel() - 1)])  # 1-based, like .pts


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
