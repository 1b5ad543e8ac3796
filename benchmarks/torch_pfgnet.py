"""PFGNet in plain PyTorch, under the authors' state_dict names: the peer that we time against."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SCALES = (9, 15, 31)


def named(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


def depthwise(channels: int, height: int, width: int) -> nn.Conv2d:
    padding = (height // 2, width // 2)
    return nn.Conv2d(channels, channels, (height, width), padding=padding, groups=channels, bias=False)


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1, upsample: bool = False) -> None:
        super().__init__()
        conv: nn.Module = nn.Conv2d(inputs, width * (4 if upsample else 1), 3, stride, 1)
        if upsample:
            conv = nn.Sequential(conv, nn.PixelShuffle(2))
        self.conv = named(conv=conv, norm=nn.GroupNorm(2, width))

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.conv["norm"](self.conv["conv"](x)))


class InitFilter(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.dw_h, self.dw_v = depthwise(channels, 1, size), depthwise(channels, size, 1)
        self.dw_s, self.dw_i = depthwise(channels, 3, 3), depthwise(channels, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.dw_v(self.dw_h(x)) + self.dw_s(x) + self.dw_i(x)


class MSInit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()

        def branch(size: int, outputs: int) -> nn.Module:
            return nn.Sequential(InitFilter(channels, size), nn.Conv2d(channels, outputs, 1, bias=False))

        self.branches = nn.ModuleList(branch(size, channels // 3) for size in (3, 5, 7))
        self.tail = branch(3, channels % 3) if channels % 3 else None
        self.norm = nn.GroupNorm(1, channels)

    def forward(self, x: Tensor) -> Tensor:
        branches = [*self.branches, self.tail] if self.tail else self.branches
        return F.gelu(self.norm(torch.cat([branch(x) for branch in branches], 1)))


class Peripheral(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.dw_h, self.dw_v = depthwise(channels, 1, size), depthwise(channels, size, 1)
        self.dw_c = depthwise(channels, 3, 3)
        self.beta = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.dw_v(self.dw_h(x)) - torch.tanh(self.beta) * self.dw_c(x)


class Gating(nn.Module):
    filters: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Peripheral(channels, size) for size in SCALES)
        self.gate_head = nn.Conv2d(3, len(SCALES), 1)
        sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])
        laplacian = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
        filters = torch.stack([sobel, sobel.T, laplacian, torch.full((3, 3), 1 / 9)])
        self.register_buffer("filters", filters[:, None].repeat_interleave(channels, 0), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        filters = self.filters.chunk(4)
        gx, gy, curvature, mean = (F.conv2d(x, f, padding=1, groups=x.shape[1]) for f in filters)
        variance = F.conv2d(x * x, filters[3], padding=1, groups=x.shape[1]) - mean * mean
        cues = [torch.sqrt(gx * gx + gy * gy + 1e-6), curvature.abs(), variance.clamp_min(0)]
        alpha = self.gate_head(torch.stack([cue.mean(1) for cue in cues], 1)).softmax(1)
        first, *rest = (alpha[:, i : i + 1] * branch(x) for i, branch in enumerate(self.branches))
        return sum(rest, first)


class GRN(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(1, channels, 1, 1))
        self.beta = nn.Parameter(torch.zeros(1, channels, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma * x / (torch.linalg.vector_norm(x, dim=(2, 3), keepdim=True) + 1e-6) + self.beta


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm_dw, self.norm_pw = (nn.GroupNorm(min(32, channels), channels) for _ in range(2))
        self.gamma_dw, self.gamma_pw = (nn.Parameter(torch.full((channels,), 1e-6)) for _ in range(2))
        self.grn_dw, self.grn_pw = GRN(channels), GRN(channels)
        self.tm = Gating(channels)
        self.pw_in, self.pw_out = nn.Conv2d(channels, 8 * channels, 1), nn.Conv2d(4 * channels, channels, 1)
        self.dw_v = depthwise(4 * channels, 3, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.gamma_dw[:, None, None] * self.grn_dw(F.gelu(self.tm(self.norm_dw(x))))
        u, v = self.pw_in(self.norm_pw(x)).chunk(2, 1)
        return x + self.gamma_pw[:, None, None] * self.grn_pw(self.pw_out(F.silu(u) * self.dw_v(v)))


class Translator(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.cel, self.blocks = MSInit(channels), nn.Sequential(*(Block(channels) for _ in range(depth)))

    def forward(self, z: Tensor) -> Tensor:
        return self.blocks(self.cel(z))


class Predictor(nn.Module):
    """Maps [B,T,C,H,W] to `horizon` frames. It has no DropPath, which only spares it work."""

    def __init__(self, channels: int, width: int, stages: int, translator: nn.Module) -> None:
        super().__init__()
        self.encoder = [Stage(width if i else channels, width, stride=1 + i % 2) for i in range(stages)]
        self.decoder = [Stage(width, width, upsample=i % 2 == 0) for i in range(stages)]
        self.enc = named(enc=nn.ModuleList(self.encoder))
        self.hid = translator
        self.dec = named(dec=nn.ModuleList(self.decoder), readout=nn.Conv2d(width, channels, 1))

    def predict(self, past: Tensor) -> Tensor:
        x = skip = self.encoder[0](past.flatten(0, 1))
        for stage in self.encoder[1:]:
            x = stage(x)
        x = self.hid(x.reshape(len(past), -1, *x.shape[2:])).reshape(x.shape)
        for stage in self.decoder[:-1]:
            x = stage(x)
        return self.dec["readout"](self.decoder[-1](x + skip)).reshape(past.shape)

    def forward(self, past: Tensor, horizon: int) -> Tensor:
        passes = [self.predict(past)]
        while len(passes) * past.shape[1] < horizon:
            passes.append(self.predict(passes[-1]))
        return torch.cat(passes, 1)[:, :horizon]
