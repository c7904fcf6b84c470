"""A loaded model, for callers in Python."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from facelm.core.errors import whole_number
from facelm.core.records import Face
from facelm.io.files import PathLike, Paths
from facelm.io.photos import Photo, open_picture
from facelm.io.toml import ConfigLike, as_config
from facelm.pipeline.chain import Chain
from facelm.pipeline.model import check_settings, resolve_model
from facelm.pipeline.stages import Method


class Localizer:
    """Call it with a photo to get the photo's faces. It runs in the calling process, and threads may share one.

    It can be pickled, for a process pool or a PyTorch `DataLoader`.

    model: An artifact, a folder of them, or several. The default is the bundled model.
    config: A TOML file, or the result of `load_config`.
    method: Which to use if the model has several.
    detector: A detector artifact, YuNet's `.onnx` file, or "bundled".
    min_face: The smallest face to look for, in pixels.
    max_faces: Keep only the best so many faces of a photo.
    threads: For Gibbs sampling's tables and chains.
    """

    def __init__(
        self,
        model: Paths = (),
        *,
        config: ConfigLike = None,
        method: Method | None = None,
        detector: PathLike | None = None,
        min_face: int | None = None,
        max_faces: int | None = None,
        threads: int = 1,
    ) -> None:
        self.config = as_config(config, detection={"min_face": min_face, "max_faces": max_faces})
        self._files, self._threads = resolve_model(model, method, detector), whole_number("threads", threads)
        check_settings(self.config, self._files)
        self.scheme = self._chain.scheme

    @cached_property
    def _chain(self) -> Chain:
        return Chain.of(self._files, self.config, self._threads)

    def __getstate__(self) -> dict[str, object]:
        """A copy in another process loads the model from its files, which the processes then share."""
        return {name: value for name, value in vars(self).items() if name != "_chain"}

    def __call__(self, image: Photo, boxes: Iterable[Sequence[float]] | None = None) -> tuple[Face, ...]:
        """Faces, best score first. With boxes (x0, y0, x1, y1), exactly one for each, in their order.

        image: A path, a file's bytes, a binary file, a PIL image, or a uint8 array in grey, RGB or RGBA.
        """
        picture = open_picture(image, colour=self._chain.colour if boxes is None else self._chain.fits_in_colour)
        return self._chain.faces(picture, self._chain.regions(picture, boxes))
