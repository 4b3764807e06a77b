"""Trains a small convolutional network, and prints its losses and its first layer's weights.

DEV=SIM+AMD::gfx942 python train_with_tinygrad.py
"""

import json
from typing import cast

import numpy as np
from tinygrad import Context, Tensor, TinyJit, nn

import wavelift.tinygrad  # noqa: F401

random = np.random.default_rng(0)


def tensor(*shape: int) -> Tensor:
    return Tensor(random.normal(0, 0.3, shape).astype(np.float32))


images, labels = tensor(8, 1, 8, 8).realize(), Tensor([0, 1, 2, 3, 3, 2, 1, 0])
filters, dense = tensor(4, 1, 3, 3), tensor(36, 4)
optimizer = nn.optim.SGD([filters, dense], lr=0.3)


@TinyJit
def step() -> Tensor:
    features = cast(Tensor, images.conv2d(filters).relu().max_pool2d()).flatten(1)
    loss = (features @ dense).sparse_categorical_crossentropy(labels)
    optimizer.zero_grad()
    loss.backward()
    return loss.realize(*optimizer.schedule_step())


with Context(TRAINING=1):
    losses = [step().item() for _ in range(4)]
print(json.dumps({"losses": losses, "weights": filters.flatten().tolist()}))
