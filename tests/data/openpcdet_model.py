"""A plain NumPy model of each processor step, as OpenPCDet documents it."""

import numpy as np

from ascend3d.golden.voxelize import voxelize


def corners_inside(box, limits):
    x, y, _, length, width, _, heading = map(float, box[:7])
    turn = np.exp(1j * heading)
    corners = [
        complex(x, y) + turn * complex(along * length, across * width)
        for along in (-0.5, 0.5)
        for across in (-0.5, 0.5)
    ]
    return 2 * sum(
        limits[0] <= c.real <= limits[3] and limits[1] <= c.imag <= limits[4] for c in corners
    )


def sample_rows(points, wanted):
    rows = np.arange(len(points))
    if wanted > len(rows):
        rows = np.append(rows, np.random.choice(rows, wanted - len(rows), replace=False))
    elif wanted < len(rows):
        near = np.linalg.norm(points[:, :3], axis=1) < 40
        far = rows[~near]
        if len(far) < wanted:
            rows = np.append(np.random.choice(rows[near], wanted - len(far), replace=False), far)
        else:
            rows = np.random.choice(rows, wanted, replace=False)
    return np.random.permutation(rows)


def process(steps, limits, training, sample, voxelize=voxelize):
    limits = np.array(limits, np.float32)
    mode = "train" if training else "test"
    result = dict(sample)
    for step in steps:
        points = result["points"]
        if step["NAME"] == "mask_points_and_boxes_outside_range":
            x, y = points[:, 0], points[:, 1]
            inside = (x >= limits[0]) & (x <= limits[3]) & (y >= limits[1]) & (y <= limits[4])
            result["points"] = points[inside]
            if training and step["REMOVE_OUTSIDE_BOXES"] and "gt_boxes" in result:
                boxes = result["gt_boxes"]
                if step.get("USE_CENTER_TO_FILTER", True):
                    keep = [all(limits[:3] <= b[:3]) and all(b[:3] <= limits[3:]) for b in boxes]
                else:
                    least = step.get("min_num_corners", 1)
                    keep = [corners_inside(box, limits) >= least for box in boxes]
                result["gt_boxes"] = boxes[keep]
        elif step["NAME"] == "shuffle_points" and step["SHUFFLE_ENABLED"][mode]:
            result["points"] = points[np.random.permutation(len(points))]
        elif step["NAME"] == "sample_points" and step["NUM_POINTS"][mode] != -1:
            result["points"] = points[sample_rows(points, step["NUM_POINTS"][mode])]
        elif step["NAME"] == "transform_points_to_voxels":
            limit = step["MAX_POINTS_PER_VOXEL"], step["MAX_NUMBER_OF_VOXELS"][mode]
            first = 0 if result.get("use_lead_xyz", True) else 3
            clouds = [points]
            if step.get("DOUBLE_FLIP"):
                for signs in ((1, -1), (-1, 1), (-1, -1)):
                    clouds.append(np.hstack([points[:, :2] * np.float32(signs), points[:, 2:]]))
            outputs = [voxelize(cloud, step["VOXEL_SIZE"], limits, *limit) for cloud in clouds]
            outputs = [(voxels[..., first:], coords, counts) for voxels, coords, counts in outputs]
            for index, key in enumerate(("voxels", "voxel_coords", "voxel_num_points")):
                variants = [output[index] for output in outputs]
                result[key] = variants if step.get("DOUBLE_FLIP") else variants[0]
    return result
