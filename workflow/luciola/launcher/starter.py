"""The command `init`: a config and a profile to begin from."""

import shlex
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.launcher.layout import workflow_root


def templates() -> dict[str, Path]:
    folders = (workflow_root() / "config" / name for name in ("start", "papers"))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}


def init(name: str, folder: Path) -> str:
    """Never overwrites: a profile that is there already may hold the user's site."""
    config, profile = folder / "config.yaml", folder / "profile/config.yaml"
    if config.exists(follow_symlinks=False):
        raise LuciolaError(f"{config} exists already; name another folder with --directory")
    sources = {config: templates()[name], profile: workflow_root() / "profiles/slurm/config.yaml"}
    written = [path for path in sources if not path.exists(follow_symlinks=False)]
    for path in written:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sources[path].read_bytes())
    run = ["luciola", "run", str(config), "--directory", str(folder / "campaign")]
    return (
        f"Wrote {' and '.join(map(str, written))}. Edit the config, then run it:\n"
        f"  {shlex.join(run)}\n"
        "For Slurm, fill in the profile too:\n"
        f"  {shlex.join([*run, '--profile', str(profile.parent)])}"
    )
