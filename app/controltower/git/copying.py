"""Copies a mirror that is in use."""

import shutil
from pathlib import Path

from controltower.git.mirror import WHILE_PACKING, Mirror

_NOT_COPIED = ("objects", "refs", "packed-refs", "logs", "info", *WHILE_PACKING)


def copy_mirror(mirror: Mirror, into: Path) -> None:
    """Refs are read before objects, so each ref's history is whole however the mirror moves meanwhile."""

    def passed_over(folder: str, names: list[str]) -> list[str]:
        return [n for n in names if n.endswith(".lock") or (Path(folder) == mirror.path and n in _NOT_COPIED)]

    refs = mirror.git("for-each-ref", "--format=%(objectname) %(refname)").raw
    shutil.copytree(mirror.path, into, ignore=passed_over)
    (into / "packed-refs").write_bytes(refs)
    (into / "refs").mkdir()
    (packs := into / "objects/pack").mkdir(parents=True)
    # Not just what refs reach: the database also names commits that are on no branch yet.
    objects = mirror.git("cat-file", "--batch-all-objects", "--unordered", "--batch-check=%(objectname)").raw
    mirror.git("pack-objects", "--quiet", "--window=0", str(packs / "pack"), stdin=objects, timeout=86_400)
