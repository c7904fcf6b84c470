"""The landmark network's layers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from facelm.core.geometry import Array, square_grid, to_xy
from facelm.methods.network.landmarks import SIDE
from facelm.methods.network.trunk import Trunk, convolution, doubled, quick_precision

_WIDTH, _STRIDE, _WHOLE_WIDTH = 96, 8, 192
_DETAIL_WIDTH = 32
_TAPS = ((0, 0), (4, 0), (-4, 0), (0, 4), (0, -4))  # Pixels from a point's first place.
IN_BYTES = ("trunk", "decoder")


class _Decoder(nn.Module):
    """From the trunk's levels to features at stride 8, details at stride 4, and features of the whole crop."""

    def __init__(self) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(convolution(channels, _WIDTH, rectified=False) for channels in (64, 96, 128))
        self.middle = convolution(_WIDTH, _WIDTH, 3)
        self.fine = convolution(_WIDTH, _WIDTH, 3)
        self.edges = convolution(32, _DETAIL_WIDTH, rectified=False)
        self.meaning = convolution(_WIDTH, _DETAIL_WIDTH, rectified=False)
        self.details = convolution(_DETAIL_WIDTH, _DETAIL_WIDTH, 3)
        self.whole = convolution(128, _WHOLE_WIDTH)

    def forward(self, edges: Tensor, *levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine, middle, coarse = (layer(level) for layer, level in zip(self.lateral, levels))
        decoded = self.fine(fine + doubled(self.middle(middle + doubled(coarse))))
        return decoded, self.details(self.edges(edges) + doubled(self.meaning(decoded))), self.whole(levels[-1])


class _CloseLook(nn.Module):
    """How far to move each point, going by the details around it."""

    taps: Tensor

    def __init__(self, points: int) -> None:
        super().__init__()
        self.seen, self.known = nn.Linear(len(_TAPS) * _DETAIL_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.identity = nn.Parameter(torch.zeros(points, _WIDTH))
        self.readout = nn.Parameter(torch.zeros(points, _WIDTH, 2))
        self.register_buffer("taps", torch.tensor(_TAPS, dtype=torch.float32))

    def forward(self, details: Tensor, places: Tensor, under: Tensor) -> Tensor:
        grid = (places[:, :, None] + self.taps + 0.5) * (2 / SIDE) - 1
        seen = nn.functional.grid_sample(details, grid, align_corners=False).permute(0, 2, 3, 1).flatten(2)
        with quick_precision(self):
            hidden = self.seen(seen) + self.known(under)
        return _each_point((hidden + self.identity).relu(), self.readout)


class LandmarkModule(nn.Module):
    """Each point is the expectation of a softmax map, moved by the features under that map and by a close look."""

    cells: Tensor

    def __init__(self, points: int, pretrained: Mapping[str, Array] | None) -> None:
        super().__init__()
        self.trunk, self.decoder, self.close_look = Trunk(pretrained, deep=True), _Decoder(), _CloseLook(points)
        self.maps = nn.Linear(_WIDTH, points)
        self.neighbours = nn.Parameter(torch.zeros(points, points))  # What each point takes from the others' features.
        self.context, self.local = nn.Linear(_WHOLE_WIDTH, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.identity = nn.Parameter(torch.zeros(points, _WIDTH))
        self.readout = nn.Parameter(torch.zeros(points, _WIDTH, 4))
        self.face = nn.Linear(_WHOLE_WIDTH, 1)
        cells = square_grid(SIDE // _STRIDE, (SIDE - _STRIDE) / 2) + (SIDE - 1) * (0.5 + 0.5j)
        self.register_buffer("cells", torch.tensor(to_xy(cells), dtype=torch.float32))

    def predict(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps (N, L, cells); for each point x, y, log error and the log odds of being covered; those of a face."""
        with quick_precision(self):
            decoded, details, whole = self.decoder(*self.trunk(pixels))
            if (
                details.requires_grad
            ):  # Sampling gives a gradient in the other layout, which slows the layers before it.
                details.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
            decoded, whole = decoded.permute(0, 2, 3, 1).flatten(1, 2), whole.float().mean((2, 3))
            maps = self.maps(decoded).transpose(1, 2).float().contiguous()
            attention = maps.softmax(-1)
            under = attention @ decoded
            hidden = self.local(under + self.neighbours @ under) + self.context(whole)[:, None]
        under = under + (hidden + self.identity).relu()
        read = _each_point(under, self.readout)
        places = attention @ self.cells + 2 * read[..., :2]
        places = places + self.close_look(details.float(), places.detach(), under)
        return maps, torch.cat([places, read[..., 2:]], -1), self.face(whole)[:, 0]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.predict(pixels)[1:]


def _each_point(features: Tensor, weights: Tensor) -> Tensor:
    """Features (N, L, C) through each point's own weights (L, C, K)."""
    return (features.transpose(0, 1) @ weights).transpose(0, 1)
