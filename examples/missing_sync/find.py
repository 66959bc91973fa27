"""Find a missing synchronisation in a small Ascend C kernel, then profile the mended kernel.

On a device this fault corrupts a result only now and then. Here it fails on every run.
"""

from pathlib import Path

import torch

from ascend3d.sim import KernelError, Output, run_kernel, simulate

SOURCE = Path(__file__).with_name("scale.cpp")
TILES = 64


def main() -> None:
    x = torch.randn(TILES * 1024)
    arguments = [x, Output(x.shape, x.dtype, name="y"), TILES]
    with simulate("ascend910b") as run:
        try:
            run_kernel(SOURCE, "scale", arguments, blocks=8)
        except KernelError as error:
            print(f"The checker refuses the kernel:\n{error}\n")
        (y,) = run_kernel(SOURCE, "scale", arguments, blocks=8, defines={"MENDED": 1})
    torch.testing.assert_close(y, 2 * x, rtol=0, atol=0)
    print(f"Mended, it is right:\n{run}")


if __name__ == "__main__":
    main()
