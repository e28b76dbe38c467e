"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, content: bytes | str | Iterable[bytes]) -> None:
    """Write beside `path`, flush to the disk, then rename."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as stream:
            content = content.encode() if isinstance(content, str) else content
            stream.writelines([content] if isinstance(content, bytes) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
