"""Following faces, for callers in Python who have the frames."""

from facelm.core.errors import FacelmError, finite_number
from facelm.core.records import Face
from facelm.io.files import PathLike, Paths
from facelm.io.photos import Photo, open_picture
from facelm.io.toml import ConfigLike, as_config
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import check_settings, resolve_model
from facelm.pipeline.stages import Method
from facelm.tracking.following import Following


class Tracker:
    """Call it with one frame after another, as from a camera. Each face has a `track`.

    fps: How many frames a second it gets, unless each call gives its time.
    smoothing: Whether to steady the points; by default it does. The eyes are never smoothed.
    The other arguments are those of `Localizer`.
    """

    def __init__(
        self,
        model: Paths = (),
        *,
        fps: float = 30.0,
        smoothing: bool | None = None,
        config: ConfigLike = None,
        method: Method | None = None,
        detector: PathLike | None = None,
        min_face: int | None = None,
        max_faces: int | None = None,
    ) -> None:
        if finite_number("fps", fps) <= 0:
            raise FacelmError(f"fps must be positive, not {fps}")
        detection = {"min_face": min_face, "max_faces": max_faces}
        config = as_config(config, detection=detection, tracking={"smoothing": smoothing})
        check_settings(config, files := resolve_model(model, method, detector))
        self._chain = Chain.of(files, config)
        self._following, self._pause, self._time = Following(self._chain), 1 / fps, -1 / fps
        self.scheme = self._chain.scheme

    def __call__(self, frame: Photo, time: float | None = None) -> tuple[Face, ...]:
        """The faces of the next frame, such as a uint8 RGB array. `time` is in seconds."""
        picture = open_picture(frame, colour=self._chain.colour)
        self._time = self._time + self._pause if time is None else finite_number("time", time)
        return self._following(picture, self._time)
