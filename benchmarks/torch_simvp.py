"""SimVP's and TAU's translator in plain PyTorch, under OpenSTL's state_dict names."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.torch_pfgnet import named


def depthwise(channels: int, size: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(
        channels, channels, size, padding=dilation * (size // 2), dilation=dilation, groups=channels
    )


class Unit(nn.Module):
    def __init__(self, channels: int, is_tau: bool) -> None:
        super().__init__()
        self.conv0, self.conv_spatial = depthwise(channels, 5), depthwise(channels, 7, 3)
        self.conv1 = nn.Conv2d(channels, channels if is_tau else 2 * channels, 1)
        units = channels // max(channels // 16, 4)
        layers = nn.Linear(channels, units, bias=False), nn.ReLU(), nn.Linear(units, channels, bias=False)
        self.fc = nn.Sequential(*layers) if is_tau else None

    def forward(self, u: Tensor) -> Tensor:
        wide = self.conv1(self.conv_spatial(self.conv0(u)))
        return (
            F.glu(wide, 1)
            if self.fc is None
            else u * wide * self.fc(u.mean((2, 3))).sigmoid()[..., None, None]
        )


class Block(nn.Module):
    def __init__(self, channels: int, is_tau: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)
        self.layer_scale_1, self.layer_scale_2 = (
            nn.Parameter(torch.full((channels,), 0.01)) for _ in range(2)
        )
        first, second = (nn.Conv2d(channels, channels, 1) for _ in range(2))
        self.attn = named(proj_1=first, spatial_gating_unit=Unit(channels, is_tau), proj_2=second)
        self.local = [depthwise(8 * channels, 3)]
        expand, reduce = nn.Conv2d(channels, 8 * channels, 1), nn.Conv2d(8 * channels, channels, 1)
        self.mlp = named(fc1=expand, dwconv=named(dwconv=self.local[0]), fc2=reduce)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm1(x)
        y = y + self.attn["proj_2"](self.attn["spatial_gating_unit"](F.gelu(self.attn["proj_1"](y))))
        x = x + self.layer_scale_1[:, None, None] * y
        y = self.mlp["fc2"](F.gelu(self.local[0](self.mlp["fc1"](self.norm2(x)))))
        return x + self.layer_scale_2[:, None, None] * y


class Translator(nn.Module):
    def __init__(self, channels: int, hidden: int, depth: int, is_tau: bool) -> None:
        super().__init__()
        counts, self.enc = [channels, *[hidden] * (depth - 1), channels], nn.Sequential()
        for inputs, outputs in zip(counts, counts[1:], strict=False):
            layer = nn.Sequential()
            layer.add_module("block", Block(inputs, is_tau))
            if inputs != outputs:
                layer.add_module("reduction", nn.Conv2d(inputs, outputs, 1))
            self.enc.append(layer)

    def forward(self, z: Tensor) -> Tensor:
        return self.enc(z)


def tau_loss(forecast: Tensor, future: Tensor) -> Tensor:
    p, q = ((x.diff(dim=1).flatten(2) / 0.1).softmax(-1) for x in (forecast, future))
    return F.mse_loss(forecast, future) + 0.1 * (p * torch.log(p / (q + 1e-12) + 1e-12)).mean()
