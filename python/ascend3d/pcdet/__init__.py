"""OpenPCDet, unmodified, on this package's operators: call `install()` before `import pcdet`."""

from ascend3d.pcdet.checkpoints import load_checkpoint
from ascend3d.pcdet.installation import install

__all__ = ["install", "load_checkpoint"]
