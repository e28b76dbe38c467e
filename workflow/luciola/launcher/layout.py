"""Where the Snakefile, scripts, environments, profiles and configs are."""

from pathlib import Path


def workflow_root() -> Path:
    """Inside the package if that was installed from a wheel, else the clone around it."""
    package = Path(__file__).parent.parent
    return package / "share" if (package / "share").exists() else package.parent.parent
