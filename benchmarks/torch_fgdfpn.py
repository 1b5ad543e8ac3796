"""FG-DFPN in plain PyTorch with torchvision's operator and our weights: the peer that we time against."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

Weights = Mapping[str, Any]
FRAMES, GROUPS, TAPS, MAGNITUDES = 4, 8, 9, (40, 20, 10)


def conv(weights: Weights, stride: int = 1) -> nn.Conv2d:
    size, _, inputs, outputs = weights["kernel"].shape
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    kernel = np.asarray(weights["kernel"]).transpose(3, 2, 0, 1)
    layer.load_state_dict({"weight": torch.tensor(kernel), "bias": torch.tensor(np.asarray(weights["bias"]))})
    return layer


class Bottleneck(nn.Sequential):
    def __init__(self, weights: Weights) -> None:
        first, second, third = (conv(weights[name]) for name in ("input", "spatial", "output"))
        super().__init__(first, nn.ReLU(), second, nn.ReLU(), third)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def blocks(weights: Weights, name: str) -> nn.Module:
    return nn.Sequential(*(Bottleneck(weights[key]) for key in sorted(weights) if f"{name}_block" in key))


def stage(weights: Weights, name: str, stride: int = 1) -> nn.Module:
    return nn.Sequential(conv(weights[name], stride), blocks(weights, name))


def up(weights: Weights, name: str) -> nn.Module:
    return nn.Sequential(conv(weights[name]), nn.PixelShuffle(2))


def ascent(weights: Weights, *steps: tuple[str, str]) -> nn.ModuleList:
    """Pairs of a stage, or the bottom's blocks, and the upsampling after it."""
    return nn.ModuleList(
        nn.Sequential((blocks if name == "bottom" else stage)(weights, name), up(weights, upsampling))
        for name, upsampling in steps
    )


def warp(x: Tensor, flow: Tensor) -> Tensor:
    height, width = x.shape[2:]
    rows = flow[:, 0] + torch.arange(height, device=x.device)[:, None]
    columns = flow[:, 1] + torch.arange(width, device=x.device)
    grid = torch.stack([2 * columns / (width - 1) - 1, 2 * rows / (height - 1) - 1], -1)
    return F.grid_sample(x, grid, padding_mode="border", align_corners=True)


class FGDFPN(nn.Module):
    """Maps [B,4,1,H,W] to the next frame."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        flow, offsets, last = weights["flow"], weights["offset_predictor"], weights["reconstruct"]
        self.flow_down = nn.ModuleList(stage(flow, f"down_{level}", 2) for level in range(4))
        (self.flow_middle,) = ascent(flow, ("bottom", "up_2"))
        self.flow_up = ascent(flow, ("merge_2", "up_1"), ("merge_1", "up_0"), ("merge_0", "output"))
        self.features = nn.ModuleList(
            stage(weights["features"], f"down_{level}", stride) for level, stride in enumerate((1, 2, 2))
        )
        self.offset_down = nn.ModuleList(stage(offsets, f"down_{level}", 2) for level in range(3))
        self.offset_up = ascent(offsets, ("bottom", "up_2"), ("merge_2", "up_1"), ("merge_1", "up_0"))
        self.heads = nn.ModuleList(
            nn.Sequential(stage(offsets, f"head_{level}"), conv(offsets[f"output_{level}"]))
            for level in (2, 1, 0)
        )
        self.fusions = [conv(weights[f"fuse_{level}"]) for level in (1, 2, 3)]
        self.fusion_weights = nn.ModuleList(self.fusions)
        self.reconstruct = ascent(last, ("bottom", "up_1"), ("merge_1", "up_0"))
        self.reconstruct.append(nn.Sequential(stage(last, "merge_0"), conv(last["output"])))

    def estimate_flow(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.flow_down:
            skips.append(x := down(x))
        x = self.flow_middle(x)
        for merge, skip in zip(self.flow_up, skips[-2::-1], strict=True):
            x = merge(torch.cat([x, skip], 1))
        return x.float()

    def fuse(self, level: int, features: Tensor, flow: Tensor, raw: Tensor) -> Tensor:
        offsets, mask = raw.float().split(2 * FRAMES * GROUPS * TAPS, 1)
        offsets = torch.tanh(offsets).unflatten(1, (FRAMES, -1, 2)) * MAGNITUDES[level]
        offsets = (offsets + flow.unflatten(1, (FRAMES, 1, 2))).flatten(1, 3)
        layer = self.fusions[level]
        return deform_conv2d(
            features.float(), offsets, layer.weight, layer.bias, padding=1, mask=mask.sigmoid()
        )

    def forward(self, past: Tensor, horizon: int = 1) -> Tensor:
        height, width = past.shape[3:]
        if height % 16 or width % 16:
            past = F.pad(past, (0, -width % 16, 0, -height % 16, 0, 0), "replicate")
        flow, x = self.estimate_flow(past.flatten(1, 2)), past.flatten(0, 1)
        features, flows, contexts = [], [], []
        for level, extract in enumerate(self.features):
            x = extract(x)
            flows.append(F.interpolate(flow, x.shape[2:], mode="bilinear") / 2**level)
            warped = warp(x, flows[-1].reshape(len(x), 2, *x.shape[2:]))
            features.append(x.reshape(len(past), -1, *x.shape[2:]))
            contexts.append(torch.cat([features[-1], warped.reshape(features[-1].shape)], 1))
        y = self.offset_down[0](contexts[0])
        for level in (1, 2):
            y = self.offset_down[level](torch.cat([y, contexts[level]], 1))
        frame: list[Tensor] = []
        for i, level in enumerate((2, 1, 0)):
            y = torch.cat([self.offset_up[i](y), contexts[level]], 1)
            fused = self.fuse(level, features[level], flows[level], self.heads[i](y))
            frame = [self.reconstruct[i](torch.cat([fused, *frame], 1))]
        return frame[0][:, None, :, :height, :width]
