"""The demo's picture: the scan, some balls, and the feature map."""

from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from ascend3d.demo.pipeline import Result
from ascend3d.files import atomic_write

_CLOSE_UP_IN_RADII = 7
_BALLS_SHOWN = 14
# Of the first three channels: low, middle and high.
_CHANNEL_COLORS = np.array([[0.15, 0.45, 1.0], [0.2, 1.0, 0.3], [1.0, 0.35, 0.1]])


def draw(result: Result, path: Path) -> None:
    """Write the picture to `path`."""
    with style.context("dark_background"), atomic_write(path) as draft:
        figure = Figure(figsize=(15, 5.3), layout="constrained")
        scan, balls, features = figure.subplots(1, 3)
        _draw_scan(scan, result)
        scan.add_patch(_draw_balls(balls, result))
        _draw_features(features, result)
        for axes in (scan, balls, features):
            axes.set(aspect="equal", xlabel="x", ylabel="y")
        figure.savefig(draft, dpi=100)


def _draw_scan(axes: Axes, result: Result) -> None:
    x, y, z = result.points[np.argsort(result.points[:, 2])].T
    size = np.clip(2e4 / len(x), 0.3, 8)
    low, high = np.quantile(z, [0.01, 0.99])
    axes.scatter(x, y, size, c=z, cmap="cool", vmin=low, vmax=high, linewidths=0)
    axes.scatter(result.centers[:, 0], result.centers[:, 1], s=4, c="white", linewidths=0)
    title = f"Points by height, and {len(result.centers)} farthest-point samples"
    axes.set(title=title, xlim=result.extent[:2], ylim=result.extent[2:])


def _draw_balls(axes: Axes, result: Result) -> Rectangle:
    """Draw balls that do not overlap, where the centres are densest. Return the area's outline."""
    flat, reach = result.centers[:, :2], _CLOSE_UP_IN_RADII * result.radius
    apart = abs(flat[:, None] - flat).max(2)
    middle = (apart < reach).sum(1).argmax()
    near = abs(result.points[:, :2] - flat[middle]).max(1) < reach
    x, y = result.points[:, :2].T
    axes.scatter(x[near], y[near], s=1.5, c="0.45", linewidths=0)
    shown: list[int] = []
    for ball in np.argsort([-len(np.unique(members)) for members in result.balls], kind="stable"):
        fits = apart[middle, ball] < reach - result.radius and len(shown) < _BALLS_SHOWN
        if fits and (apart[ball, shown] > 2 * result.radius).all():
            color = f"C{len(shown)}"
            axes.add_patch(Circle(tuple(flat[ball]), result.radius, fill=False, color=color))
            members = result.balls[ball]
            axes.scatter(x[members], y[members], s=9, c=color, linewidths=0)
            shown.append(ball)
    (left, bottom), (right, top) = flat[middle] - reach, flat[middle] + reach
    title = f"BallQuery: the first {result.balls.shape[1]} points within r = {result.radius:g}"
    axes.set(title=title, xlim=(left, right), ylim=(bottom, top))
    return Rectangle((left, bottom), 2 * reach, 2 * reach, fill=False, color="white")


def _draw_features(axes: Axes, result: Result) -> None:
    strength = np.sqrt(np.clip(np.nan_to_num(result.features[:3]) / 2, 0, 1))
    image = np.clip(strength.transpose(1, 2, 0) @ _CHANNEL_COLORS, 0, 1)
    axes.imshow(image, origin="lower", extent=result.extent)
    axes.set(title="VoxelConv: low (blue), middle (green), high (red)")
