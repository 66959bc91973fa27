"""OpenPCDet's `AnchorHeadSingle`: predictions for each anchor, and their decoding into boxes."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

import ascend3d
from detection.layers import Config, Operators


class Detections(NamedTuple):
    boxes: Tensor  # (K, 7), best first
    scores: Tensor
    labels: Tensor  # from 0, into CLASS_NAMES


class AnchorHead(nn.Module):
    def __init__(self, config: Config, channels: int, classes: int, operators: Operators) -> None:
        super().__init__()
        self.config = config
        if config.get("TARGET_ASSIGNER_CONFIG", {}).get("BOX_CODER_CONFIG"):
            raise ValueError("BOX_CODER_CONFIG is set, but this example decodes 7 plain residuals")
        shapes = []  # centre z, size, heading, and whether the anchors sit at the cells' centres
        for group in config["ANCHOR_GENERATOR_CONFIG"]:
            (bottom,) = group["anchor_bottom_heights"]
            for size, heading in product(group["anchor_sizes"], group["anchor_rotations"]):
                shapes.append([bottom + size[2] / 2, *size, heading, group.get("align_center", 0)])
        self.shapes = torch.tensor(shapes, dtype=torch.float32)
        self.conv_cls = operators.conv2d(channels, len(shapes) * classes, 1)
        self.conv_box = operators.conv2d(channels, len(shapes) * 7, 1)
        if config.get("USE_DIRECTION_CLASSIFIER") is not None:
            self.conv_dir_cls = operators.conv2d(channels, len(shapes) * config["NUM_DIR_BINS"], 1)
        # Untrained, an anchor then scores 1% where there are no points, and keeps about its shape.
        assert self.conv_cls.bias is not None
        nn.init.constant_(self.conv_cls.bias, -math.log(99))
        nn.init.normal_(self.conv_box.weight, std=0.001)

    def forward(self, features: Tensor) -> list[Tensor]:
        """The maps of class logits, of box residuals and, if the config has them, of directions."""
        return [conv(features) for conv in self.children()]

    def detect(self, maps: list[Tensor], limits: np.ndarray, config: Config) -> Detections:
        """The first sample's boxes, on the host. `config` is the model's `POST_PROCESSING`."""
        nms = config["NMS_CONFIG"]
        if nms.get("MULTI_CLASSES_NMS") or nms.get("NMS_TYPE", "nms_gpu") != "nms_gpu":
            raise ValueError("this example has one rotated NMS for all classes, unlike NMS_CONFIG")
        # (y, x, anchor, value)
        logits, residuals, *directions = (
            each[0].float().cpu().permute(1, 2, 0).unflatten(2, (len(self.shapes), -1))
            for each in maps
        )
        scores, labels = logits.sigmoid().max(3)
        chosen = torch.nonzero(scores >= config["SCORE_THRESH"], as_tuple=True)
        anchors = self._anchors(*chosen, logits.shape[:2], limits)
        boxes = _decode(anchors, residuals[chosen])
        if directions:
            # The residual fixes the heading up to a period, and the classifier picks the period.
            period, offset = 2 * math.pi / self.config["NUM_DIR_BINS"], self.config["DIR_OFFSET"]
            turns = ((boxes[:, 6] - offset) / period + self.config["DIR_LIMIT_OFFSET"]).floor()
            boxes[:, 6] += period * (directions[0][chosen].argmax(1) - turns)
        scores, labels = scores[chosen], labels[chosen]
        kept = ascend3d.boxes.nms(boxes, scores, nms["NMS_THRESH"], nms["NMS_PRE_MAXSIZE"])
        kept = kept[: nms["NMS_POST_MAXSIZE"]]
        return Detections(boxes[kept], scores[kept], labels[kept])

    def _anchors(
        self, row: Tensor, column: Tensor, anchor: Tensor, shape: torch.Size, limits: np.ndarray
    ) -> Tensor:
        """Anchors run from edge to edge of the range, or from cell centre to cell centre."""
        shapes, centered = self.shapes[anchor].split([5, 1], 1)
        lower, upper = torch.from_numpy(limits).view(2, 3)[:, :2]
        step = (upper - lower) / (torch.tensor(shape[::-1]) - 1 + centered)
        return torch.cat([lower + (torch.stack([column, row], 1) + centered / 2) * step, shapes], 1)


def _decode(anchors: Tensor, residuals: Tensor) -> Tensor:
    center, size, heading = anchors.split([3, 3, 1], 1)
    shift, growth, turn = residuals.split([3, 3, 1], 1)
    diagonal = size[:, :2].norm(dim=1, keepdim=True)
    unit = torch.cat([diagonal, diagonal, size[:, 2:]], 1)
    return torch.cat([center + shift * unit, size * growth.exp(), heading + turn], 1)
