"""The scan with its boxes, beside the bird's-eye feature map."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from torch import Tensor

from ascend3d.files import atomic_write
from detection.head import Detections

_COLORS = ("#ff5c5c", "#ffd54f", "#ffffff", "#ff8cf0", "#ffa040")
# In half sizes along and across the heading. The stroke to the centre marks the front.
_OUTLINE = np.array([1, 0, 1, 1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2


def draw(
    path: Path,
    title: str,
    points: np.ndarray,
    limits: np.ndarray,
    features: Tensor,
    detections: Detections | None = None,
    class_names: Sequence[str] = (),
) -> None:
    x0, y0, z0, x1, y1, z1 = limits.tolist()
    with style.context("dark_background"), atomic_write(path) as draft:
        figure = Figure(figsize=(13, 7), layout="constrained")
        figure.suptitle(title, parse_math=False)
        scan, strength = figure.subplots(1, 2, sharex=True, sharey=True)
        x, y, z = points[:, :3].T
        scan.scatter(x, y, 0.6, z, cmap="winter", vmin=z0, vmax=z1, linewidths=0)
        scan.set(title="The scan from above", xlabel="x (m)", ylabel="y (m)", aspect="equal")
        if detections is not None:
            _draw_boxes(scan, detections, class_names)
        norm = features[0].float().norm(dim=0).numpy(force=True)
        strength.imshow(norm, origin="lower", extent=(x0, x1, y0, y1), cmap="magma")
        strength.set(title=f"The norm of the map's {features.shape[1]} channels", xlabel="x (m)")
        figure.savefig(draft, dpi=110)
    print(f"Wrote {path}")


def _draw_boxes(axes: Axes, detections: Detections, class_names: Sequence[str]) -> None:
    examples = {}
    for box, label in zip(detections.boxes.tolist(), detections.labels.tolist(), strict=True):
        x, y, _, length, width, _, heading = box
        outline = _OUTLINE.real * length + 1j * _OUTLINE.imag * width
        outline = complex(x, y) + outline * np.exp(1j * heading)
        color = _COLORS[label % len(_COLORS)]
        shape = Polygon(np.c_[outline.real, outline.imag], fill=False, color=color, linewidth=0.8)
        examples[class_names[label]] = axes.add_patch(shape)
    if examples:
        axes.legend(examples.values(), examples.keys(), loc="upper right")
