"""The files in a Word or PowerPoint document, and the links between them. A file is read only when it is needed."""

import posixpath
from functools import cached_property
from typing import BinaryIO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

from turnkeeper.media.errors import UnreadableError

RELATIONSHIPS = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"


class Part:
    """Office opens a document that links to a missing file, so such a link is treated as no link."""

    def __init__(self, archive: ZipFile, members: dict[str, str], name: str) -> None:
        self._archive, self._members, self._name = archive, members, name

    def xml(self) -> Element:
        return fromstring(self._archive.read(self._name))

    def related(self, kind: str) -> list["Part"]:
        keys = (key for key, link in self._links.items() if link.get("Type", "").endswith(f"/{kind}"))
        return list(filter(None, map(self.target, keys)))

    def target(self, key: str) -> "Part | None":
        if (link := self._links.get(key)) is None or link.get("TargetMode") == "External":
            return None
        path = posixpath.normpath(posixpath.join("/", posixpath.dirname(self._name), link.get("Target", "")))
        name = self._members.get(_comparable(path))
        return Part(self._archive, self._members, name) if name else None

    def address(self, hyperlink: Element) -> str:
        """The URL of a hyperlink, or nothing if it leads to a place in the document."""
        link = self._links.get(hyperlink.get(f"{RELATIONSHIPS}id", ""))
        return link.get("Target", "") if link is not None and link.get("TargetMode") == "External" else ""

    @cached_property
    def _links(self) -> dict[str, Element]:
        folder, name = posixpath.split(self._name)
        member = self._members.get(_comparable(f"{folder}/_rels/{name}.rels"))
        return {link.get("Id", ""): link for link in fromstring(self._archive.read(member))} if member else {}


def main_part(file: BinaryIO) -> Part:
    archive = ZipFile(file)
    package = Part(archive, {_comparable(name): name for name in archive.namelist()}, "")
    if not (found := package.related("officeDocument")):
        raise UnreadableError("it is damaged: its main part is missing")
    return found[0]


def _comparable(name: str) -> str:
    return unquote(name).lstrip("/").lower()
