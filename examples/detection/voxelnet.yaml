# VoxelNet's trunk (Zhou and Tuzel, 2018) for KITTI's cars, in OpenPCDet's format.
DATA_CONFIG:
  POINT_CLOUD_RANGE: [0, -40, -3, 70.4, 40, 1]
  DATA_PROCESSOR:
    - {NAME: mask_points_and_boxes_outside_range, REMOVE_OUTSIDE_BOXES: true}
    - NAME: transform_points_to_voxels
      VOXEL_SIZE: [0.2, 0.2, 0.4]
      MAX_POINTS_PER_VOXEL: 35
      MAX_NUMBER_OF_VOXELS: 40000

MODEL:
  NAME: VoxelNet
  VFE: {NUM_FILTERS: [32, 128, 128]}
  BACKBONE_3D:
    NUM_FILTERS: [64, 64, 64]
    DEPTH_STRIDES: [2, 1, 2]
    DEPTH_PADDINGS: [1, 0, 1]
  BACKBONE_2D:
    LAYER_NUMS: [3, 5, 5]
    LAYER_STRIDES: [2, 2, 2]
    NUM_FILTERS: [128, 128, 256]
    UPSAMPLE_STRIDES: [1, 2, 4]
    NUM_UPSAMPLE_FILTERS: [256, 256, 256]
