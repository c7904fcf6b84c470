"""Clips in which each face's identity is known: LFPW's test faces, moved over photos of no one."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import facelm
from benchmarks.finding import portraits
from benchmarks.measure import Bench, Rows
from facelm.core.geometry import Array, box_frame
from facelm.io.files import find_images
from facelm.io.photos import open_picture

_SIZE, _FACE, _FPS, _CLIPS = (640, 360), 80, 25, 6
_MOSTLY = 0.75  # Of a face. One that shows less is neither expected nor false.


class Actor(NamedTuple):
    person: int  # Which portrait, or -1 for a board.
    place: complex
    visit: int = 0  # Someone who comes back after seconds is a new track, since facelm recognises no one.


type Script = Callable[[int], tuple[int, list[Actor]]]  # For a frame: its background, and its actors from the back.
_SCRIPTS: dict[str, Script] = {
    "crossing": lambda n: (0, [Actor(0, 100 + 4.4 * n + 170j), Actor(1, 540 - 4.4 * n + 190j)]),
    "cuts": lambda n: (n // 20, [Actor(n // 20, 320 + 5 * np.sin(n / 6) + 180j)]),
    "cuts before one wall": lambda n: (0, [Actor(n // 20, 320 + 5 * np.sin(n / 6) + 180j)]),
    "leaving and returning": lambda n: (0, [Actor(0, 900 - 12 * abs(n - 50) + 180j, n > 50), Actor(1, 110 + 170j)]),
    "being covered": lambda n: (0, [Actor(0, 280 + n + 180j), Actor(-1, -200 + 11 * n + 180j)]),
}


class Tally(NamedTuple):
    pairs: Counter[tuple[object, int]]  # Frames for each identity and track.
    truths: int
    results: int
    switches: int
    on_scenery: int  # Tracks that were never on a face.

    def matched(self) -> int:
        """With each identity given one track of its own (Ristani et al. 2016)."""
        names, tracks = {name for name, _ in self.pairs}, {track for _, track in self.pairs}
        table = np.array([[self.pairs[name, track] for track in tracks] for name in names]).reshape(len(names), -1)
        return int(table[linear_sum_assignment(-table)].sum())

    def merged(self) -> int:
        """Tracks that show several people."""
        return sum(count > 1 for count in Counter(track for _, track in self.pairs).values())


def identities(bench: Bench) -> Rows:
    """IDF1 over six clips of each kind, of 100 frames."""
    people = [cv2.resize(pixels, None, fx=2 / 3, fy=2 / 3) for pixels, _ in portraits(bench.data, 5 * _CLIPS)]
    photos = list(find_images([bench.data / "backgrounds"]))[: 5 * _CLIPS]
    walls = [cv2.resize(open_picture(photo, colour=True).level(1).pixels, _SIZE) for photo in photos]
    tallies = {
        name: [_tally(_clip(script, people[at : at + 5], walls[at : at + 5])) for at in range(0, len(people), 5)]
        for name, script in _SCRIPTS.items()
    }
    tallies["all"] = [tally for each in tallies.values() for tally in each]
    for name, own in tallies.items():
        score = 2 * sum(tally.matched() for tally in own) / sum(tally.truths + tally.results for tally in own)
        switches, merged, scenery = np.sum([(each.switches, each.merged(), each.on_scenery) for each in own], axis=0)
        yield name, f"IDF1 {score:.3f}; {switches} switches; {merged} tracks on two people, {scenery} on scenery"


def _clip(
    script: Script, people: Sequence[Array], walls: Sequence[Array]
) -> Iterator[tuple[Array, dict[Actor, float]]]:
    """Each frame, and how much of each face it shows."""
    rng, side = np.random.default_rng(0), len(people[0])
    head = cv2.ellipse(np.zeros((side, side), np.uint8), ((side / 2, side / 2 - 12), (105, 140), 0), 1, -1)
    for number in range(100):
        wall, actors = script(number)
        pixels, fronts = walls[wall].copy(), np.full(_SIZE[::-1], -1)
        for order, actor in enumerate(actors):
            shift = np.array([[1, 0, actor.place.real - side / 2], [0, 1, actor.place.imag - side / 2]])
            source = people[actor.person] if actor.person >= 0 else walls[1][:side, :side]
            is_actor = cv2.warpAffine(head, shift, _SIZE) > 0
            pixels[is_actor], fronts[is_actor] = cv2.warpAffine(source, shift, _SIZE)[is_actor], order
        shown = {}
        for order, actor in enumerate(actors):
            left, top = round(actor.place.real - _FACE / 2), round(actor.place.imag - _FACE / 2)
            shown[actor] = (fronts[top : top + _FACE, max(left, 0) : max(left + _FACE, 0)] == order).sum() / _FACE**2
        noise = rng.integers(-3, 4, pixels.shape, np.int16)
        yield (pixels + noise).clip(0, 255).astype(np.uint8), {a: share for a, share in shown.items() if a.person >= 0}


def _tally(clip: Iterator[tuple[Array, dict[Actor, float]]]) -> Tally:
    tracker, pairs, last = facelm.Tracker(fps=_FPS), Counter[tuple[object, int]](), dict[object, int]()
    truths = results = switches = 0
    tracks, on_faces = set[int](), set[int]()
    for pixels, shown in clip:
        truths += sum(share >= _MOSTLY for share in shown.values())
        for face in tracker(pixels):
            centre, track = box_frame(np.array(face.box)).centre, face.track or 0
            actor = min(shown, key=lambda actor: abs(actor.place - centre))
            tracks.add(track)
            if abs(actor.place - centre) > 0.4 * _FACE:
                results += 1
                continue
            on_faces.add(track)
            if shown.pop(actor) >= _MOSTLY:
                name = actor.person, actor.visit
                results, switches = results + 1, switches + (last.get(name, track) != track)
                pairs[name, track] += 1
                last[name] = track
            shown[actor._replace(place=1e6)] = 0  # It has been taken.
    return Tally(pairs, truths, results, switches, len(tracks - on_faces))
