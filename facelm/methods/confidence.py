"""From a point's expected error to the chance that it is right."""

import numpy as np

from facelm.core.geometry import Array, sigmoid

# A point that is surely covered is a guess, even where guesses are often right.
_GUESSED_FROM, _GUESS_CONFIDENCE = (0.6, 0.85), 0.45


def confidence_of(log_errors: Array, covered: Array, weights: Array, log_odds: float) -> Array:
    """`weights` are logistic, for the first two and an offset. `log_odds` are those of its being the object at all."""
    per_error, per_covered, offset = weights.tolist()
    confidence = sigmoid(per_error * log_errors + per_covered * covered + offset) * sigmoid(log_odds)
    return np.minimum(confidence, np.interp(covered, _GUESSED_FROM, (1, _GUESS_CONFIDENCE)))
