"""Fetches benchmark files. Nothing appears under its final name until it is whole."""

import contextlib
import dataclasses
import shutil
import sys
import zipfile
from pathlib import Path

from pfg_jax.data.clips import reading
from pfg_jax.errors import InputError
from pfg_jax.staging import check_unoccupied, staged


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None = None  # None where the publisher states none

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def cache_folder() -> Path:
    import pooch

    return Path(pooch.os_cache("pfg_jax"))


def fetch(download: Download, target: Path, member: str | None = None) -> Path:
    """Makes `target` unless it exists: the file itself, or the file or folder `member` of an archive.

    A `member` of "." is the whole archive.
    """
    from filelock import FileLock

    if target.exists():
        return target
    # Several processes of one run may arrive here together.
    with contextlib.ExitStack() as stack:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(target.parent / ".pfg_jax-download.lock"))
        except OSError as error:
            raise InputError(
                f"{target}: is absent and cannot be downloaded there: {error.strerror}"
            ) from error
        if not target.exists():
            check_unoccupied(target)  # A dangling symlink, as to an unmounted disk.
            with staged(target) as partial:
                file = _retrieve(download, partial.parent / "download", target)
                (file if member is None else _unpack(file, member, download)).rename(partial)
    return target


def _retrieve(download: Download, folder: Path, target: Path) -> Path:
    import pooch

    print(f"downloading {download.url}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    known = download.sha256 and f"sha256:{download.sha256}"
    try:
        return Path(
            pooch.retrieve(download.url, known, download.name, folder, progressbar=sys.stderr.isatty())
        )
    except ValueError as error:
        raise InputError(f"{target}: what {download.url} sent does not match its SHA-256 checksum") from error
    except OSError as error:
        raise InputError(
            f"{target}: is absent, and downloading {download.url} failed ({type(error).__name__}); "
            "fetch it by hand and put it there"
        ) from error


def _unpack(archive: Path, member: str, download: Download) -> Path:
    folder = archive.parent / "unpacked"
    with reading(download.url, "an archive"):
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as packed:
                names = packed.namelist()
            if outside := [name for name in names if name.startswith("/") or ".." in name.split("/")]:
                raise InputError(f"{download.url}: the entry {outside[0]} leads outside the archive's folder")
            shutil.unpack_archive(archive, folder)
        else:
            shutil.unpack_archive(archive, folder, filter="data")
    found = folder if member == "." else next(folder.rglob(member), None)
    if found is None:
        raise InputError(f"{download.url}: the archive holds no {member}")
    return found
