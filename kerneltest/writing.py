"""Output files are written whole or not at all, and never over an input. Streams are added to."""

import os
import secrets
import sys
from collections.abc import Sequence
from contextlib import suppress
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
            if _same(output, path) or (
                inside and output.suffix.lower() not in (".png", ".svg", ".xml", ".md", ".html")
            ):
                raise InputError(f"{output} is an input, and would be overwritten. Choose another file name.")
        if any(_same(output, Path(other)) for other in outputs[:index]) and not _is_shared(output):
            raise InputError(f"{output} is named for two outputs. Choose another file name.")
        if output.is_dir() or not output.resolve().parent.is_dir():
            raise InputError(f"cannot write {output}: it is a folder, or its folder does not exist.")


def _descriptor(target: Path) -> int | None:
    """The open stream that this names. Opened anew, a redirected log would be written over."""
    numbered = target.parent.as_posix() in ("/dev/fd", "/proc/self/fd") and target.name.isdecimal()
    for descriptor in [int(target.name)] if numbered else (1, 2):
        with suppress(OSError):
            if os.path.samestat(target.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_shared(target: Path) -> bool:
    """A pipe, a device, or the summary that a CI job's steps all add to."""
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    return (target.exists() and not target.is_file()) or bool(summary and _same(target, Path(summary)))


def write_whole(path: PathLike, content: bytes) -> None:
    target = Path(path)
    try:
        if (descriptor := _descriptor(target)) is not None or _is_shared(target):
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            with open(target, "ab") if descriptor is None else open(descriptor, "wb", closefd=False) as shared:
                shared.write(content)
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
