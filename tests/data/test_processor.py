import copy
import pickle

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from ascend3d.data import DataProcessor, load_config, read_points
from ascend3d.testing.scenes import street_scene
from tests.data.openpcdet_model import process

LIMITS = [0, -39.68, -3, 69.12, 39.68, 1]
MASK = {"NAME": "mask_points_and_boxes_outside_range", "REMOVE_OUTSIDE_BOXES": True}
SHUFFLE = {"NAME": "shuffle_points", "SHUFFLE_ENABLED": {"train": True, "test": False}}
VOXELIZE = {
    "NAME": "transform_points_to_voxels",
    "VOXEL_SIZE": [0.16, 0.16, 4],
    "MAX_POINTS_PER_VOXEL": 3,
    "MAX_NUMBER_OF_VOXELS": {"train": 100, "test": 4000},
}
CONFIGS = [
    "dataset_configs/kitti_dataset.yaml",
    "dataset_configs/nuscenes_dataset.yaml",
    "kitti_models/pointpillar.yaml",
    "kitti_models/pointrcnn.yaml",
    "kitti_models/second.yaml",
    "nuscenes_models/cbgs_pp_multihead.yaml",
    "nuscenes_models/cbgs_voxel0075_voxelnext_doubleflip.yaml",
]


def sampling(count):
    return {"NAME": "sample_points", "NUM_POINTS": {"train": count, "test": -1}}


def random_sample(seed, count=900):
    rng = np.random.default_rng(seed)
    points = rng.uniform([-9, -45, -4, 0], [75, 45, 2, 1], (count, 4))
    points[::2, :2] /= 20
    boxes = rng.uniform([-9, -45, -4, 1, 1, 1, -4, 1], [75, 45, 2, 20, 9, 3, 4, 3], (40, 8))
    return {"points": np.float32(points), "gt_boxes": np.float32(boxes), "frame_id": "7"}


def assert_same_samples(processor, model, sample):
    before = copy.deepcopy(sample)
    np.random.seed(5)
    actual, next_draw = processor(sample), np.random.random()
    np.random.seed(5)
    np.testing.assert_equal(actual, model(sample))
    assert next_draw == np.random.random()
    np.testing.assert_equal(sample, before)


STEP = st.one_of(
    st.sampled_from([MASK, SHUFFLE, VOXELIZE, VOXELIZE | {"DOUBLE_FLIP": True}]),
    st.just(MASK | {"REMOVE_OUTSIDE_BOXES": False}),
    st.integers(0, 8).map(lambda n: MASK | {"USE_CENTER_TO_FILTER": False, "min_num_corners": n}),
)


@given(st.lists(STEP, max_size=4), st.booleans(), st.booleans(), st.integers(0, 600))
def test_steps_in_any_order_equal_the_numpy_model(steps, training, use_lead_xyz, count):
    assert_same_samples(
        DataProcessor(steps, LIMITS, training, 4),
        lambda sample: process(steps, LIMITS, training, sample),
        random_sample(count, count) | {"use_lead_xyz": use_lead_xyz},
    )


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("count", [1, 100, 600, 899, 900, 901, 1800])
def test_sampling_equals_the_numpy_model(count, training):
    steps = [SHUFFLE, sampling(count), SHUFFLE]
    assert_same_samples(
        DataProcessor(steps, LIMITS, training, 4),
        lambda sample: process(steps, LIMITS, training, sample),
        random_sample(0),
    )


@pytest.fixture(scope="module")
def scans(shared_data):
    return [
        read_points(path, {"kitti": 4, "nuscenes": 5}.get(path.name.split("_")[0]))
        for path in sorted((shared_data / "scans").iterdir())
    ]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", CONFIGS)
def test_real_configs_equal_numpy_and_spconv(shared_data, scans, name, training):
    spconv = pytest.importorskip("spconv.utils")
    from cumm import tensorview

    generators = {}

    def voxelize(points, size, limits, max_points, max_voxels):
        # spconv's dense grid is costly, so one generator serves all widths.
        if not generators:
            generators[5] = spconv.Point2VoxelCPU3d(size, limits, 5, max_voxels, max_points)
        wide = np.pad(points, [(0, 0), (0, 5 - points.shape[1])])
        voxels, *rest = (
            t.numpy() for t in generators[5].point_to_voxel(tensorview.from_numpy(wide))
        )
        return voxels[..., : points.shape[1]], *rest

    path = shared_data / "cfgs" / name
    config = yaml.safe_load(path.read_text())
    config = config.get("DATA_CONFIG", config)
    if "_BASE_CONFIG_" in config:
        config = yaml.safe_load((shared_data / config["_BASE_CONFIG_"]).read_text()) | config
    steps, limits = config["DATA_PROCESSOR"], config["POINT_CLOUD_RANGE"]
    processor = DataProcessor.from_yaml(path, training)
    for points in scans:
        sample = random_sample(0) | {"points": points}
        if (
            "pointrcnn" in name
            and 2 * len(process([MASK], limits, False, sample)["points"]) < 16384
        ):
            continue  # OpenPCDet fails here: see test_sampling_fills_any_frame.
        assert_same_samples(
            processor, lambda sample: process(steps, limits, training, sample, voxelize), sample
        )


@pytest.mark.parametrize("count", [0, 1, 7, 49])
def test_sampling_fills_any_frame(count):
    points = random_sample(0, count)["points"]
    sampled = DataProcessor([sampling(100)], LIMITS, True, 4)({"points": points})["points"]
    assert len(sampled) == (100 if count else 0)
    distinct, copies = np.unique(sampled, axis=0, return_counts=True)
    assert len(distinct) == count
    assert all(100 // count <= number <= 100 // count + 1 for number in copies)


def test_the_mask_ignores_z_and_the_voxeliser_does_not():
    points = np.array([[1, 1, 1], [1, 1, 9], [9, 1, 1], [4, 0, 1], [np.nan, 1, 1]], np.float32)
    steps = [MASK, VOXELIZE | {"VOXEL_SIZE": [1, 1, 1]}]
    result = DataProcessor(steps, [0, 0, 0, 4, 4, 4], False, 3).forward(
        data_dict={"points": points}
    )
    assert result["points"].tolist() == [[1, 1, 1], [1, 1, 9], [4, 0, 1]]
    assert result["voxel_coords"].tolist() == [[1, 1, 1]]


def test_names_stay_with_their_boxes():
    boxes = np.array([[-50, 0, 0, 1, 1, 1, 0], [5, 0, 0, 1, 1, 1, 0]], np.float32)
    result = DataProcessor([MASK], LIMITS, True, 4)({"gt_boxes": boxes, "gt_names": ["Van", "Car"]})
    assert (result["gt_boxes"][:, 0].tolist(), result["gt_names"].tolist()) == ([5], ["Car"])


@pytest.mark.parametrize("name", ["calculate_grid_size", "transform_points_to_voxels_placeholder"])
def test_steps_that_only_set_the_grid(name):
    processor = DataProcessor([{"NAME": name, "VOXEL_SIZE": [0.16, 0.16, 4]}], LIMITS, False, 4)
    np.testing.assert_array_equal(processor.grid_size, np.array([432, 496, 1]), strict=True)
    assert processor.voxel_size == [0.16, 0.16, 4]
    np.testing.assert_equal(processor(random_sample(0)), random_sample(0))
    assert DataProcessor([MASK], LIMITS, False, 4).grid_size is None


def test_no_coordinate_lies_outside_grid_size():
    steps = [VOXELIZE | {"VOXEL_SIZE": [0.32, 1, 1]}]
    processor = DataProcessor(steps, [0, 0, 0, 100, 1, 1], False, 3)
    result = processor({"points": np.array([[99.9, 0, 0], [99.8, 0, 0]], np.float32)})
    assert processor.grid_size.tolist() == [312, 1, 1]
    assert result["voxel_coords"].tolist() == [[0, 0, 311]]


def test_wrong_samples_are_errors():
    processor = DataProcessor([MASK, VOXELIZE], LIMITS, True, 4)
    for sample, message in [
        ({}, "must have 'points'"),
        ({"points": np.zeros((2, 5))}, "num_point_features = 4"),
        ({"points": np.zeros((2, 4)), "gt_boxes": np.zeros((2, 5))}, "gt_boxes must"),
    ]:
        with pytest.raises(ValueError, match=message):
            processor(sample)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_and_epochs_differ_and_follow_the_seed(start):
    processor = pickle.loads(
        pickle.dumps(DataProcessor([MASK, SHUFFLE, VOXELIZE], LIMITS, True, 4))
    )
    samples = [{"points": street_scene(beams=4)}] * 2
    processor(samples[0])

    def orders(seed):
        loader = DataLoader(
            samples,
            batch_size=None,
            collate_fn=processor,
            num_workers=2 if start == "fork" else 1,
            multiprocessing_context=start,
            persistent_workers=start == "spawn",
            generator=torch.Generator().manual_seed(seed),
        )
        return [sample["voxels"].tobytes() for _ in range(2) for sample in loader]

    first = orders(0)
    assert len(set(first)) == 4
    if start == "fork":
        assert orders(0) == first
        assert not set(orders(1)) & set(first)


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """A folder laid out as OpenPCDet's, which is not the working directory."""
    folder = tmp_path / "我的 tools"
    (folder / "cfgs" / "models").mkdir(parents=True)
    base = {"POINT_CLOUD_RANGE": LIMITS, "DATA_PROCESSOR": [MASK, VOXELIZE], "A": {"b": 1, "c": 2}}
    (folder / "cfgs" / "base.yaml").write_text(yaml.safe_dump(base))
    monkeypatch.chdir(tmp_path)
    return folder


def model_config(tools, **data_config):
    path = tools / "cfgs" / "models" / "model.yaml"
    path.write_text(
        yaml.safe_dump({"DATA_CONFIG": {"_BASE_CONFIG_": "cfgs/base.yaml"} | data_config})
    )
    return path


def test_mappings_merge_over_the_base_and_lists_replace_it(tools, monkeypatch):
    path = model_config(tools, A={"c": 3}, DATA_PROCESSOR=[SHUFFLE])
    config = load_config(path)["DATA_CONFIG"]
    assert (config["A"], config["DATA_PROCESSOR"]) == ({"b": 1, "c": 3}, [SHUFFLE])
    monkeypatch.chdir(model_config(tools, POINT_CLOUD_RANGE=[0, 0, 0, 16, 32, 4]).parent)
    assert DataProcessor.from_yaml("model.yaml").grid_size.tolist() == [100, 200, 1]


def test_whole_numbers_in_any_spelling_and_one_value_for_both_modes(tools):
    path = model_config(tools, DATA_PROCESSOR=[VOXELIZE | {"MAX_NUMBER_OF_VOXELS": "LIMIT"}])
    path.write_text(path.read_text().replace("LIMIT", "2e1"))
    assert len(DataProcessor.from_yaml(path)(random_sample(0))["voxels"]) == 20


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"NAME": "image_normalize"}, r"\[0\]\.NAME must be one of .*image_normalize"),
        ("shuffle_points", r"\[0\] must be a mapping"),
        ({"NAME": "shuffle_points"}, "SHUFFLE_ENABLED is missing"),
        (SHUFFLE | {"SHUFFLE_ENABLED": {"train": True}}, r"SHUFFLE_ENABLED\.test is missing"),
        (SHUFFLE | {"SHUFFLE_ENABLED": {"train": "Ture", "test": False}}, r"\.train must be True"),
        (VOXELIZE | {"VOXEL_SIZE": [0.16, 0.16]}, "VOXEL_SIZE must be 3 finite numbers"),
        (VOXELIZE | {"VOXEL_SIZE": [0.16, -1, 4]}, "VOXEL_SIZE must be positive"),
        (VOXELIZE | {"MAX_POINTS_PER_VOXEL": 0}, "MAX_POINTS_PER_VOXEL must be from 1"),
        (VOXELIZE | {"double_flip": True}, "double_flip must be spelled DOUBLE_FLIP"),
        (MASK | {"min_num_corners": 9}, "min_num_corners must be from 0 to 8"),
        (sampling(-2), r"NUM_POINTS\.train"),
        (sampling(0), r"NUM_POINTS"),
    ],
)
def test_a_wrong_step_is_an_error_at_load_with_file_and_key(tools, step, message):
    with pytest.raises(ValueError, match=rf"model\.yaml: DATA_PROCESSOR.*{message}"):
        DataProcessor.from_yaml(model_config(tools, DATA_PROCESSOR=[step]))


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ("POINT_CLOUD_RANGE: [0, 1]\nDATA_PROCESSOR: []", r"base\.yaml\): POINT_CLOUD_RANGE must"),
        ("DATA_PROCESSOR: []", "POINT_CLOUD_RANGE is missing"),
        ("_BASE_CONFIG_: cfgs/models/model.yaml", "includes itself"),
        ("_BASE_CONFIG_: cfgs/absent.yaml", r"base\.yaml: _BASE_CONFIG_ names cfgs/absent\.yaml"),
        ("", r"base\.yaml: a config must be a mapping"),
    ],
)
def test_a_wrong_base_is_named(tools, base, message):
    (tools / "cfgs" / "base.yaml").write_text(base)
    with pytest.raises(ValueError, match=message):
        DataProcessor.from_yaml(model_config(tools))
