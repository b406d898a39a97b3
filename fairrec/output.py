"""The folder of results: it never harms an input, and its spec runs where it lies."""

from collections.abc import Collection, Mapping
from pathlib import Path, PurePath

from fairrec.audit import rows
from fairrec.audit.spec import Spec
from fairrec.base import InputError

REMEDIES = "remedies"
"""The folder inside it for remedies' files."""


def spare_inputs(inputs: Collection[Path], folder: Path, contents: Mapping[str, bytes]) -> None:
    """Refuse to write over an input, unless with the same text."""
    for name, content in contents.items():
        path = (folder / name).resolve()
        if path in inputs and path.is_file() and path.read_bytes() != content:
            raise InputError(
                f"The results would overwrite the input {path}. Choose another folder."
            )


def left_over(folder: Path, written: Collection[Path]) -> list[Path]:
    """List an earlier run's files, which could pass for this run's. They are not deleted."""
    optional = ["sweep.csv", *(f"{kind}.parquet" for kind in rows.KINDS), f"{REMEDIES}/*.json"]
    return [path for name in optional for path in sorted(folder.glob(name)) if path not in written]


def portable_spec(spec: Spec, base: Path, folder: Path, frames: Collection[str]) -> str:
    """Write the spec as TOML, with paths that lead from `folder` to where they led from `base`.

    `frames` names the inputs that were DataFrames. Their rows are never written unasked.
    """

    def moved(name: str) -> str:
        if name in frames:
            return name
        path = base / name  # only the folder is resolved: a file's own name can say what it holds
        return portable_path(path.parent.resolve() / path.name, folder.resolve())

    toml = spec.renamed(moved).to_toml()
    if not frames:
        return toml
    return (
        f"# To run this, save these DataFrames beside it under their names: {list(frames)}\n{toml}"
    )


def portable_path(target: PurePath, start: PurePath) -> str:
    """Give a relative path with forward slashes, or the whole path if it is on another drive.

    >>> from pathlib import PureWindowsPath as Windows
    >>> portable_path(Windows(r"C:\\data\\ratings.csv"), Windows(r"C:\\work\\results"))
    '../../data/ratings.csv'
    >>> portable_path(Windows(r"D:\\data\\ratings.csv"), Windows(r"C:\\work\\results"))
    'D:/data/ratings.csv'
    """
    for steps, folder in enumerate([start, *start.parents]):
        if target.is_relative_to(folder):
            return "../" * steps + target.relative_to(folder).as_posix()
    return target.as_posix()
