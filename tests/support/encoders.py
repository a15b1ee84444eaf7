"""Users' encoders."""

import torch
from torch import nn


class Everything(nn.Module):
    """A frozen trunk, as if trained elsewhere, and a trained top. Both have batch statistics and dropout."""

    def __init__(self, space, width=16):
        super().__init__()
        self.trunk, self.top = (
            nn.Sequential(nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1))
            for inputs in (space.shape[0], width)
        )
        self.trunk.requires_grad_(False)

    def forward(self, x):
        return self.top(self.trunk(x))


class CameraAndJoints(nn.Module):
    """Insists on what an encoder of a whole Dict is promised."""

    def __init__(self, space):
        super().__init__()
        self.shapes = {key: part.shape for key, part in space.items()}
        self.camera = nn.Conv2d(1, 2, 8)

    def forward(self, obs):
        assert {key: tuple(part.shape[1:]) for key, part in obs.items()} == self.shapes
        assert obs["camera"].dtype == torch.float32 and 0 <= obs["camera"].min() <= obs["camera"].max() <= 1
        return torch.cat([self.camera(obs["camera"]).flatten(1), obs["joints"]], dim=1)


class PooledAndAttended(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.attend = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
        self.pool = nn.Sequential(nn.Conv2d(space.shape[-1], 4, 3), nn.MaxPool2d(3, 2, 1), nn.AdaptiveAvgPool2d(5))

    def forward(self, images):
        return self.attend(self.pool(images.permute(0, 3, 1, 2)).flatten(2).transpose(1, 2)).flatten(1)
