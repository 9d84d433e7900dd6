"""Replaces a file in one step."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory


def write_whole(target: Path, contents: bytes) -> None:
    """A reader sees the old file or the new one, and a full disk costs neither."""
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        draft.write_bytes(contents)
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
