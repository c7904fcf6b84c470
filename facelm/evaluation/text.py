"""Scores as tables of text."""

import statistics
from collections.abc import Sequence

from facelm.evaluation.scoring import Score
from facelm.runtime.messages import printable


def format_scores(scores: Sequence[Score]) -> str:
    first = scores[0]
    rows = [["results", "faces", "missed", "mean", "median", "failures", "AUC", "extra faces"]]
    for each in (score.summary() for score in scores):
        errors = ["-" if each[key] is None else f"{each[key]:.2f}" for key in ("mean", "median")]
        rates = [f"{each['failure_rate']:.1%}", f"{each['auc']:.3f}"]
        rows.append(
            [
                printable(each["name"]),
                str(each["faces"]),
                str(each["missed"]),
                *errors,
                *rates,
                str(each["extra_faces"]),
            ]
        )
    title = (
        f"Errors in % of {first.normaliser}; subset: {first.subset}; a failure is over {first.threshold:g}% or missed."
    )
    return "\n".join([title, *_aligned(rows)])


def format_landmarks(scores: Sequence[Score]) -> str:
    rows = [["landmark", *(printable(score.name) for score in scores)]]
    for name in scores[0].point_errors:
        errors = (score.point_errors.get(name) for score in scores)
        rows.append([printable(name), *("-" if error is None else f"{error:.2f}" for error in errors)])
    return "\n".join(_aligned(rows))


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def format_training(score: Score | None) -> str:
    """What the user of a new model will get, and advice if that is poor."""
    if score is None:
        return "All these labels are a model's, so none could measure this one. Correct some with `facelm review`."
    figures, lines = score.summary(), [format_scores([score]), "", format_landmarks([score]), ""]
    if len(score.best_errors):
        lines.append(f"Each photo's best-scored result has a mean error of {score.best_errors.mean():.2f}%.")
    lines.append(
        f"On {score.photos} photos, {figures['missed']} were missed and {score.extra_faces} results were extra."
    )
    errors = {name: error for name, error in score.point_errors.items() if error is not None}
    worst = max(errors, key=errors.__getitem__, default="")
    if figures["failure_rate"] > 0.1:
        lines.append("Some were missed or misfitted: label more photos like those, and run `facelm check`.")
    if score.extra_faces > 0.1 * score.photos:
        lines.append("Extra results may be faces without labels. If not, add --backgrounds, or use --max-faces.")
    if errors and errors[worst] > 3 * statistics.median(errors.values()):
        lines.append(f"Landmark {printable(worst)} is far less precise than most: is it labelled alike throughout?")
    if score.photos < 5:
        lines.append("So few photos give only a rough figure. With 100 labelled photos, 10 are held out.")
    return "\n".join(lines)
