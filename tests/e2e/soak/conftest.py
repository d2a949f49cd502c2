"""Lets these tests import the modules of tools/soak."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "tools"))
