"""Declaration and tiling of FurthestPointSample."""
