"""Output files are written whole or not at all, and never over an input."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from kerneltest.errors import InputError

PathLike = str | os.PathLike[str]


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def check_outputs(outputs: Sequence[PathLike], inputs: Sequence[PathLike]) -> None:
    """Refuse before the test runs, so that no work is lost."""
    read = [Path("/dev/stdin" if path == "-" else path) for path in inputs]
    for index, output in enumerate(map(Path, outputs)):
        for path in read:
            inside = output.exists() and path.is_dir() and output.resolve().is_relative_to(path.resolve())
            if _same(output, path) or (inside and output.suffix.lower() not in (".png", ".svg", ".xml", ".md")):
                raise InputError(f"{output} is an input, and would be overwritten. Choose another file name.")
        if any(_same(output, Path(other)) for other in outputs[:index]):
            raise InputError(f"{output} is named for two outputs. Choose another file name.")
        if output.is_dir() or not output.resolve().parent.is_dir():
            raise InputError(f"cannot write {output}: it is a folder, or its folder does not exist.")


def write_whole(path: PathLike, content: bytes) -> None:
    target = Path(path)
    try:
        if target.exists() and not target.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced by a file.
            target.write_bytes(content)
            return
        target = target.resolve()
        draft = target.with_name(f".kerneltest-{secrets.token_hex(6)}")
        try:
            draft.write_bytes(content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}.") from None
