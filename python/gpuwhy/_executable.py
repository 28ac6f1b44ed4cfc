"""The native executable that the package carries."""

import os

EXECUTABLE = os.path.join(os.path.dirname(__file__), "bin", "gpuwhy")
