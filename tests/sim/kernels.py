"""Running a kernel given as text."""

from ascend3d.sim import simulate
from ascend3d.sim.build import compile_kernel
from ascend3d.sim.launcher import launch


def run_source(text, entry, arguments, *, soc="ascend910b", blocks=1, defines=None, **options):
    """Compile `text`, launch `entry`, and return its outputs. `options` go to the launch."""
    core = options.pop("core", None)
    with simulate(soc) as run:
        kernel = compile_kernel(text, entry, run.chip, defines=defines, core=core)
        return launch(run, kernel, arguments, blocks=blocks, **options)
