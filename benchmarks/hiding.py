"""`blur` beside deface and YuNet, on WIDER's test photos."""

import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

import facelm
from benchmarks.finding import wider_labels, yunet_of
from benchmarks.measure import FACELM, ROOT, Bench, Rows, one_core, run
from facelm.core.geometry import Array, box_frame

_DEFACE = ROOT / ".venv-deface/bin/deface"
_MASKED_SHARE = 0.9  # Of the ellipse within a face's box.
_PEERS_MARGIN = 0.3  # Of a box, on each side, as deface adds.


def hidden_rates(data: Path, mask_of: Callable[[str], Array]) -> tuple[float, float, float]:
    """The share hidden of the clear faces from 12 px; of the pixels outside all boxes; and of those away from heads."""
    hidden, changed, counts = [], np.zeros(2), np.zeros(2)
    for photo, boxes, is_clear in wider_labels(data):
        mask = mask_of(photo)
        for box in boxes[is_clear & (box_frame(boxes).axis >= 12)]:
            hidden.append(mask[_ellipses(mask.shape, [box], 0)].mean() >= _MASKED_SHARE)
        for number, margin in enumerate((0, 0.5)):
            others = np.ones(mask.shape, bool)
            for x0, y0, x1, y1 in (boxes + margin * (boxes - boxes[:, [2, 3, 0, 1]])).round().clip(0).astype(int):
                others[y0 : y1 + 1, x0 : x1 + 1] = False
            changed[number] += mask[others].sum()
            counts[number] += others.sum()
    outside, away = changed / counts
    return float(np.mean(hidden)), outside, away


def own_masks(data: Path, folder: Path) -> Callable[[str], Array]:
    facelm.blur(data / "wider/test", folder, mask="solid", colour="magenta", overwrite=True)
    return lambda photo: (abs(cv2.imread(str(folder / Path(photo).name)) - np.array([255, 0, 255])) < 90).all(2)


def hiding(bench: Bench) -> Rows:
    """Each at its defaults. Times are of the commands, on one core."""
    masks, out = {"facelm": own_masks(bench.data, bench.out / "solid")}, bench.out / "deface"
    shutil.rmtree(out, ignore_errors=True)
    photos = sorted(shutil.copytree(bench.data / "wider/test", out).iterdir())
    script = [_DEFACE.with_name("python"), ROOT / "benchmarks/deface_peer.py", *photos]
    lines = subprocess.run(script, capture_output=True, text=True, check=True).stdout.splitlines()
    boxes = {
        photo.name: np.array(line.split(), float).reshape(-1, 4) for photo, line in zip(photos, lines, strict=True)
    }
    masks["deface"] = lambda photo: _ellipses(cv2.imread(photo).shape[:2], boxes[Path(photo).name], _PEERS_MARGIN)
    if bench.yunet:
        find = yunet_of(bench.yunet, 1)
        masks["YuNet at 0.3"] = lambda photo: _ellipses(cv2.imread(photo).shape[:2], find(photo), _PEERS_MARGIN)
    for name, mask_of in masks.items():
        yield (
            name,
            "{:.1%} hidden; {:.2%} outside boxes, {:.2%} away from heads".format(*hidden_rates(bench.data, mask_of)),
        )
    with one_core():
        yield "facelm blur", str(run(FACELM, "blur", *photos, "--overwrite", "-o", bench.out / "blurred"))
        yield "deface", str(run(_DEFACE, *photos))


def _ellipses(size: tuple[int, ...], boxes: object, margin: float) -> Array:
    mask = np.zeros(size, np.uint8)
    for x0, y0, x1, y1, *_ in np.asarray(boxes).tolist():
        extent = (1 + 2 * margin) * (x1 - x0), (1 + 2 * margin) * (y1 - y0)
        cv2.ellipse(mask, (((x0 + x1) / 2, (y0 + y1) / 2), extent, 0), 1, -1)
    return mask > 0
