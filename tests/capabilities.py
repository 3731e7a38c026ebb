import os

import pytest


def need(condition, reason):
    """Skips a test that this machine cannot run. CI has everything, so there it fails instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {reason}")
