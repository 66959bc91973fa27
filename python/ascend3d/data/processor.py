"""OpenPCDet's `DataProcessor`."""

import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ascend3d.arguments import as_count
from ascend3d.compiling import uncompiled
from ascend3d.data.config import Options, file_of, load_config
from ascend3d.data.steps import STEPS, Frame, SetGrid, Step
from ascend3d.data.voxels import Numbers, as_range


class DataProcessor:
    """Runs the point-cloud steps of an OpenPCDet `DATA_PROCESSOR` list on one sample at a time.

    The steps are `mask_points_and_boxes_outside_range`, `shuffle_points`, `sample_points`,
    `transform_points_to_voxels`, its `_placeholder` and `calculate_grid_size`. Randomness comes
    from NumPy's global generator, draw for draw as in OpenPCDet, so `np.random.seed` gives
    OpenPCDet's samples, and a `DataLoader` seeds each worker and epoch differently. A processor
    pickles, and may be called from several threads.

    Args:
        processor_configs: The steps in order, each a mapping with `NAME` and its options.
        point_cloud_range: The lower x, y, z and then the upper; rounded to float32.
        training: Chooses the `train` or the `test` options. Boxes are masked only in training.
        num_point_features: The columns that points must have, or None for any.

    Attributes:
        grid_size: int64 (3,), the cells along x, y and z; None unless a step has a `VOXEL_SIZE`.
            No voxel coordinate lies outside it.
        voxel_size: That `VOXEL_SIZE` as a list, or None.

    Raises:
        ValueError: A step is unknown, or an option is missing or out of range.
        TypeError: An option has the wrong type.
    """

    def __init__(
        self,
        processor_configs: Sequence[Mapping[str, Any]],
        point_cloud_range: Numbers,
        training: bool,
        num_point_features: int | None,
    ) -> None:
        if not isinstance(training, bool | np.bool_):
            raise TypeError(f"training must be True or False, got {training!r}")
        if not isinstance(processor_configs, list | tuple):
            raise TypeError(
                f"DATA_PROCESSOR must be a list of steps, got {reprlib.repr(processor_configs)}"
            )
        if num_point_features is not None:
            num_point_features = as_count("num_point_features", num_point_features, minimum=3)
        limits = as_range("point_cloud_range", point_cloud_range)
        self.point_cloud_range = np.array(limits, np.float32)
        self.training = bool(training)
        self.mode = "train" if training else "test"
        self.num_point_features = num_point_features
        self.grid_size: np.ndarray | None = None
        self.voxel_size: list[float] | None = None
        self._steps = [self._build_step(*entry) for entry in enumerate(processor_configs)]
        for step in self._steps:
            if isinstance(step, SetGrid):
                self.grid_size, self.voxel_size = step.grid_size, step.voxel_size

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str], training: bool = False) -> "DataProcessor":
        """Builds the processor of a model's config, or of a data set's.

        Any file with `POINT_CLOUD_RANGE` and `DATA_PROCESSOR`, at its top or under `DATA_CONFIG`,
        will do; see `load_config` for `_BASE_CONFIG_`. Only those steps run: no augmentation and
        no `POINT_FEATURE_ENCODING`, so points keep the columns that they come with.

        Raises:
            OSError: The file cannot be read.
            ValueError: The config is wrong. The message names the file and the key.
        """
        config = load_config(path)
        section = config.get("DATA_CONFIG", config)
        for key in ("POINT_CLOUD_RANGE", "DATA_PROCESSOR"):
            if not isinstance(section, Mapping) or key not in section:
                raise ValueError(f"{path}: {key} is missing, from the top level or DATA_CONFIG")
        with _naming_file(path, file_of(section, "POINT_CLOUD_RANGE")):
            limits = as_range("POINT_CLOUD_RANGE", section["POINT_CLOUD_RANGE"])
        with _naming_file(path, file_of(section, "DATA_PROCESSOR")):
            return cls(section["DATA_PROCESSOR"], limits, training, None)

    @uncompiled
    def forward(self, data_dict: Mapping[str, Any]) -> dict[str, Any]:
        """Runs the steps; calling the processor does the same.

        Args:
            data_dict: `points`, (N, C) floats that are rounded to float32, where N may be 0.
                Optionally `gt_boxes` (M, 7 or more); `gt_names` (M,), which stays in step with
                them; and `use_lead_xyz`, true unless given. It is not modified.

        Returns:
            A new dict of arrays, with any other keys passed on. Voxelising adds `voxels` float32
            (V, P, C), without x, y, z if `use_lead_xyz` is false; `voxel_coords` int32 (V, 3) in
            z, y, x order; and `voxel_num_points` int32 (V,). Under `DOUBLE_FLIP` each is a list
            of four: as given, y negated, x negated, both. `sample_points` repeats the points of
            a small frame as often as it takes, and leaves an empty frame empty.
        """
        if not isinstance(data_dict, Mapping):
            raise TypeError(f"data_dict must be a dict with 'points', got {type(data_dict)}")
        frame = Frame(dict(data_dict))
        points = frame.data.get("points")
        if points is not None and self.num_point_features not in (None, points.shape[1]):
            raise ValueError(
                f"points must have num_point_features = {self.num_point_features} columns, "
                f"got shape {points.shape}"
            )
        for step in self._steps:
            step(frame)
        return frame.finish()

    def __call__(self, data_dict: Mapping[str, Any]) -> dict[str, Any]:
        return self.forward(data_dict)

    def _build_step(self, index: int, config: Mapping[str, Any]) -> Step:
        options = Options(config, f"DATA_PROCESSOR[{index}]", self.mode)
        name = options.get("NAME")
        if not isinstance(name, str) or name not in STEPS:
            raise ValueError(
                f"{options.name('NAME')} must be one of the point-cloud steps "
                f"{', '.join(STEPS)}; got {name!r:.100}"
            )
        return STEPS[name](options, self.point_cloud_range, self.training)


@contextmanager
def _naming_file(path: str | os.PathLike[str], source: os.PathLike[str] | None) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        base = f" (in its base {source})" if source and not os.path.samefile(path, source) else ""
        raise ValueError(f"{path}{base}: {error}") from None
