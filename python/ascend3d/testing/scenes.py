"""Generated point clouds, for when no scan is at hand."""

import numpy as np

_SENSOR_HEIGHT = 1.73
_MAX_RANGE = 80.0


def street_scene(seed: int = 0, beams: int = 64, steps: int = 1900) -> np.ndarray:
    """Scan a street with a spinning LiDAR like KITTI's, whose x axis points along the road.

    Returns about `beams * steps` rows of float32 x, y, z and intensity, in scan order.
    """
    rng = np.random.default_rng(seed)
    elevation, azimuth = np.meshgrid(
        np.radians(np.linspace(2.0, -24.8, beams)),
        np.linspace(0, 2 * np.pi, steps, endpoint=False),
        indexing="ij",
    )
    flat = np.cos(elevation)
    rays = np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)])
    rays = rays.reshape(3, -1).astype(np.float32)
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.where(rays[2] < 0, -_SENSOR_HEIGHT / rays[2], np.inf)
        intensity = np.full(len(reach), 0.25)
        for low, high in _street_furniture(rng):
            near, far = low[:, None] / rays, high[:, None] / rays
            enter, leave = np.minimum(near, far).max(0), np.maximum(near, far).min(0)
            hit = (enter > 0) & (enter <= leave) & (enter < reach)
            reach[hit], intensity[hit] = enter[hit], rng.uniform(0.1, 0.9)
    seen = reach < _MAX_RANGE
    xyz = rays[:, seen] * (reach[seen] + rng.normal(0, 0.02, seen.sum()))
    return np.vstack([xyz, intensity[seen]]).T.astype(np.float32, order="C")


def _street_furniture(rng: np.random.Generator) -> np.ndarray:
    """The opposite corners of houses, parked cars, poles and traffic."""
    things: list[tuple[float, ...]] = []  # x, y, length, width, height
    for side in (-1, 1):
        for x in range(-66, 70, 19):
            things.append((x, side * rng.uniform(20, 30), rng.uniform(11, 16), 10, 9))
        for x in range(-42, 62, 8):
            if rng.random() < 0.6:
                things.append((x + rng.random(), side * rng.uniform(6, 7), 4.3, 1.8, 1.5))
        things += [(x, side * 9.5, 0.3, 0.3, 6) for x in range(-50, 66, 14)]
    things += [(rng.uniform(11, 16), -2.5, 4.5, 1.8, 1.5), (rng.uniform(24, 34), 2.5, 7, 2.4, 3)]
    x, y, length, width, height = np.array(things, np.float32).T
    ground = np.full_like(x, -_SENSOR_HEIGHT)
    low = np.stack([x - length / 2, y - width / 2, ground], 1)
    high = np.stack([x + length / 2, y + width / 2, ground + height], 1)
    return np.stack([low, high], 1)


def room_scene(count: int, seed: int = 0) -> np.ndarray:
    """(count, 3) float32 points on the walls and furniture of a 7 x 5 m room, in random order."""
    rng = np.random.default_rng(seed)
    sizes = np.vstack([[7, 5, 2.7], rng.uniform([0.4, 0.4, 0.4], [2, 1, 1.5], (12, 3))])
    corners = rng.random(sizes.shape) * (sizes[0] - sizes) * [1, 1, 0]
    return _box_surfaces(rng, corners, sizes, count)


def object_scene(count: int, seed: int = 0) -> np.ndarray:
    """(count, 3) float32 points on an object that just fits the unit sphere, in random order."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0.05, 1, (4, 3))
    points = _box_surfaces(rng, rng.uniform(0, 1, (4, 3)) * (1 - sizes), sizes, count)
    points -= points.mean(0)
    return points / np.linalg.norm(points, axis=1).max()


def _box_surfaces(
    rng: np.random.Generator, corners: np.ndarray, sizes: np.ndarray, count: int
) -> np.ndarray:
    areas = (sizes.prod(1, keepdims=True) / sizes).ravel()
    box, normal = np.divmod(rng.choice(len(areas), count, p=areas / areas.sum()), 3)
    within = rng.random((count, 3))
    within[np.arange(count), normal] = rng.integers(0, 2, count)
    return (corners[box] + within * sizes[box]).astype(np.float32)
