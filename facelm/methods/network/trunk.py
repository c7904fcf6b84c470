"""The layers that the networks share: MobileNetV4-Conv-Small (Qin et al. 2024), under timm's names for its weights."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from facelm.core.geometry import Array

# For each block: the depthwise kernels before and after widening (0 for none), how much it widens, and its channels.
# Only the middle of the pretrained 5 × 5 kernels is kept, which trains much faster.
_STRIDE_16 = ((3, 3, 3, 96), *[(0, 3, 2, 96)] * 4, (3, 0, 4, 96))
_STRIDE_32 = ((3, 3, 6, 128), (3, 3, 4, 128), (0, 3, 4, 128), (0, 3, 3, 128), (0, 3, 4, 128), (0, 3, 4, 128))
_MEAN_LEVEL, _LEVEL_SPREAD = 114.5, 57.6  # Of ImageNet's photos.
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def quick_precision(module: nn.Module) -> torch.autocast:
    """Training runs in 16 bits on processors that have them, where that is faster."""
    return torch.autocast("cpu", torch.bfloat16, enabled=module.training and HAS_BFLOAT16)


class _Convolution(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not self.training or self.groups == 1 or self.stride == (1, 1):
            return super().forward(features)
        # A strided depthwise gradient takes several times as long as one at every place.
        everywhere = nn.functional.conv2d(features, self.weight, padding=1, groups=self.groups)
        return nn.functional.avg_pool2d(everywhere, 1, 2)


def convolution(
    inputs: int, outputs: int, size: int = 1, stride: int = 1, *, depthwise: bool = False, rectified: bool = True
) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        conv=_Convolution(inputs, outputs, size, stride, size // 2, groups=inputs if depthwise else 1, bias=False),
        bn=nn.BatchNorm2d(outputs),
    )
    if rectified:
        layers["act"] = nn.ReLU(inplace=True)
    return nn.Sequential(layers)


def separable(channels: int, size: int = 3) -> nn.Sequential:
    return nn.Sequential(
        convolution(channels, channels, size, depthwise=True, rectified=False), convolution(channels, channels)
    )


class Residual(nn.Module):
    """Two full convolutions. A CPU runs these near its peak, unlike depthwise ones."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (
            convolution(channels, channels, 3),
            convolution(channels, channels, 3, rectified=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.second(self.first(features))


def normalised(pixels: Tensor) -> Tensor:
    """From uint8 RGB (N, H, W, 3) to (N, 3, H, W)."""
    return pixels.float().sub_(_MEAN_LEVEL).div_(_LEVEL_SPREAD).permute(0, 3, 1, 2)


def doubled(features: Tensor) -> Tensor:
    return nn.functional.interpolate(features, scale_factor=2.0)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, stride: int, before: int, after: int, widening: int, outputs: int) -> None:
        super().__init__()
        wide = inputs * widening
        self.dw_start = (
            convolution(inputs, inputs, before, depthwise=True, rectified=False) if before else nn.Identity()
        )
        self.pw_exp = convolution(inputs, wide)
        self.dw_mid = convolution(wide, wide, after, stride, depthwise=True) if after else nn.Identity()
        self.pw_proj = convolution(wide, outputs, rectified=False)
        self.residual = stride == 1

    def forward(self, features: Tensor) -> Tensor:
        changed = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(features))))
        return features + changed if self.residual else changed


def _stage(inputs: int, blocks: tuple[tuple[int, int, int, int], ...]) -> nn.Sequential:
    first, *others = blocks
    return nn.Sequential(_Bottleneck(inputs, 2, *first), *(_Bottleneck(first[-1], 1, *block) for block in others))


class Trunk(nn.Module):
    """From RGB (N, H, W, 3) to features at strides 4 (32 channels), 8 (64) and, if `deep`, 16 (96) and 32 (128)."""

    def __init__(self, pretrained: Mapping[str, Array] | None, *, deep: bool) -> None:
        super().__init__()
        self.stem = convolution(3, 32, 3, 2)
        self.blocks = nn.ModuleList([
            nn.Sequential(convolution(32, 32, 3, 2), convolution(32, 32)),
            nn.Sequential(convolution(32, 96, 3, 2), convolution(96, 64)),
            *([_stage(64, _STRIDE_16), _stage(96, _STRIDE_32)] if deep else []),
        ])  # fmt: skip
        # The finest layers see only edges and cost the most, so pretrained ones are left as they are.
        self._frozen = [self.stem, self.blocks[0]] if pretrained else []
        if pretrained:
            renamed = {_own_name(name): torch.from_numpy(values.copy()) for name, values in pretrained.items()}
            self.load_state_dict({name: _middle(renamed[name], own) for name, own in self.state_dict().items()})
        for layers in self._frozen:
            layers.requires_grad_(False)
            with_norms: list[Any] = [layer for layer in layers.modules() if hasattr(layer, "bn")]
            for layer in with_norms:
                layer.conv, layer.bn = nn.utils.fuse_conv_bn_eval(layer.conv.eval(), layer.bn.eval()), nn.Identity()

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [self.stem(normalised(pixels))]
        for block in self.blocks:
            features.append(block(features[-1]))
        return features[1:]


def _middle(weights: Tensor, like: Tensor) -> Tensor:
    return weights[..., 1:-1, 1:-1] if weights.shape[2:] != like.shape[2:] else weights


def _own_name(name: str) -> str:
    if name.startswith(("conv_stem", "bn1")):
        name = "stem." + name.replace("conv_stem", "conv")
    return name.replace("bn1", "bn")
