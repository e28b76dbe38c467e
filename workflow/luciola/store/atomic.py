"""Files that appear whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(
    path: Path,
    content: bytes | str | Iterable[bytes],
    private: bool = False,
    room: Path | None = None,
) -> None:
    """Write beside `path`, flush to the disk, then rename. Only its owner reads a `private` one.

    The file `room` is overwritten and renamed, so that no other writer can take its blocks.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = room or path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        partial.touch(0o600 if private else 0o666)
        with partial.open("r+b") as stream:
            content = content.encode() if isinstance(content, str) else content
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.truncate()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_space(folder: Path, size: int) -> None:
    """Raise the system's own error unless `size` bytes fit. Only a trial shows a quota."""
    with tempfile.TemporaryFile(dir=folder) as stream:
        stream.write(os.urandom(size))
        stream.flush()
        os.fsync(stream.fileno())
