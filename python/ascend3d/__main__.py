"""`python -m ascend3d`."""

import sys

from ascend3d.cli import main

sys.exit(main())
