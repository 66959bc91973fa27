"""Declaration and tiling of BallQuery."""
