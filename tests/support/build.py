"""The build under test, as the scripts describe it in the environment."""

import os
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / os.environ.get("BUILD_DIR", "build")
# The runtime of the build's sanitizer, which has to be the first preload.
SANITIZER = os.environ.get("SANITIZER_RUNTIME")
# The program that runs a build for another architecture.
EMULATOR = os.environ.get("EMULATOR")
