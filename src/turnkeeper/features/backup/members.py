"""Members of an archive that are no file in the home."""

import io
import os
import tarfile
import time
from typing import BinaryIO


def add_bytes(archive: tarfile.TarFile, name: str, data: bytes, mode: int) -> None:
    add_file(archive, name, io.BytesIO(data), len(data), mode)


def add_file(archive: tarfile.TarFile, name: str, source: BinaryIO, size: int, mode: int) -> None:
    member = _member(name, mode)
    member.size = size
    archive.addfile(member, source)


def add_folder(archive: tarfile.TarFile, name: str, mode: int) -> None:
    member = _member(name, mode)
    member.type = tarfile.DIRTYPE
    archive.addfile(member)


def _member(name: str, mode: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime, member.uid, member.gid = mode, int(time.time()), os.getuid(), os.getgid()
    return member
