# PointPillars (Lang et al., 2019) for KITTI, in OpenPCDet's format.
CLASS_NAMES: [Car, Pedestrian, Cyclist]

DATA_CONFIG:
  POINT_CLOUD_RANGE: [0, -39.68, -3, 69.12, 39.68, 1]
  DATA_PROCESSOR:
    - {NAME: mask_points_and_boxes_outside_range, REMOVE_OUTSIDE_BOXES: true}
    - NAME: transform_points_to_voxels
      VOXEL_SIZE: [0.16, 0.16, 4]
      MAX_POINTS_PER_VOXEL: 32
      MAX_NUMBER_OF_VOXELS: 40000

MODEL:
  VFE: {NAME: PillarVFE, NUM_FILTERS: [64]}
  BACKBONE_2D:
    LAYER_NUMS: [3, 5, 5]
    LAYER_STRIDES: [2, 2, 2]
    NUM_FILTERS: [64, 128, 256]
    UPSAMPLE_STRIDES: [1, 2, 4]
    NUM_UPSAMPLE_FILTERS: [128, 128, 128]
  DENSE_HEAD:
    NAME: AnchorHeadSingle
    USE_DIRECTION_CLASSIFIER: true
    NUM_DIR_BINS: 2
    DIR_OFFSET: 0.78539
    DIR_LIMIT_OFFSET: 0
    ANCHOR_GENERATOR_CONFIG:
      - {anchor_sizes: [[3.9, 1.6, 1.56]], anchor_bottom_heights: [-1.78], anchor_rotations: [0, 1.57]}
      - {anchor_sizes: [[0.8, 0.6, 1.73]], anchor_bottom_heights: [-0.6], anchor_rotations: [0, 1.57]}
      - {anchor_sizes: [[1.76, 0.6, 1.73]], anchor_bottom_heights: [-0.6], anchor_rotations: [0, 1.57]}
  POST_PROCESSING:
    SCORE_THRESH: 0.1
    NMS_CONFIG: {NMS_THRESH: 0.01, NMS_PRE_MAXSIZE: 4096, NMS_POST_MAXSIZE: 500}
