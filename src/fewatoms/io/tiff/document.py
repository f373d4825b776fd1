"""TIFF, BigTIFF, OME-TIFF and ImageJ stacks, of any size."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

import tifffile
from tifffile import PHOTOMETRIC

from fewatoms.errors import FileError
from fewatoms.image import Pixels
from fewatoms.io import convertible
from fewatoms.io.convertible import Convertible, Metadata
from fewatoms.io.lazy import BlockCache
from fewatoms.io.tiff.directory import (
    ASCII,
    DESCRIPTION,
    EXIF_TAGS,
    ICC,
    XMP,
    Entry,
    exif_block,
    first_value,
)
from fewatoms.io.tiff.interpretation import describe, offset_chroma, tifffile_axes
from fewatoms.io.tiff.pages import Pages
from fewatoms.io.tiff.patching import Replacement, can_patch, patch
from fewatoms.io.tiff.writing import write_tiff

_STORAGE_TAGS = {*range(254, 267), *range(273, 285), 296, 297, 317, 320, *range(322, 326), 330}
_CARRIED_TAGS = _STORAGE_TAGS | {
    332,
    338,
    339,
    340,
    341,
    347,
    530,
    531,
    532,
    XMP,
    ICC,
    *EXIF_TAGS,
}
_FILE_NAME = re.compile(rb"""(<(?:\w+:)?UUID\s+FileName=)("[^"]*"|'[^']*')""")
_UUID = re.compile(rb"""(\bUUID\s*=\s*["']|<(?:\w+:)?UUID\b[^>]*>\s*)(urn:uuid:[\w-]+)""")
_DOTS_AN_INCH = {2: 1.0, 3: 2.54}


class Tiff(Convertible):
    def __init__(self, sources: Sequence[Path]) -> None:
        (self.path,) = sources
        self.notes: list[str] = []
        self.description = first_value(self.path, DESCRIPTION) or b""
        self.file = self._open()
        try:
            self._read_structure()
        except BaseException:
            self.close()
            raise

    def _open(self) -> tifffile.TiffFile:
        """So that tifffile never takes pages from the files next to this one."""
        options: dict[str, Any] = {"is_mmstack": False, "is_ndtiff": False}
        names = {match[2] for match in _FILE_NAME.finditer(self.description)}
        if len(names) > 1 or b"BinaryOnly" in self.description:
            options["is_ome"] = False
            self.notes.append(
                "it is one file of an OME set, whose XML still gives the files' old names"
            )
        elif names:
            options["omexml"] = self._xml_naming(self.path.name).strip(b"\0 \n").decode()
        return tifffile.TiffFile(self.path, **options)

    def _xml_naming(self, name: str) -> bytes:
        quoted = quoteattr(name).encode("ascii", "xmlcharrefreplace")
        return _FILE_NAME.sub(lambda match: match[1] + quoted, self.description)

    def _read_structure(self) -> None:
        self._check_complete()
        if self._is_misdescribed():
            self.close()
            self.file = tifffile.TiffFile(self.path, is_shaped=False)
            self.notes.append(f"its description does not fit its {len(self.file.pages)} pages")
        levels = [(n, level) for n, s in enumerate(self.file.series) for level in s.levels]
        cache = BlockCache()
        self.series = [Pages(self.path, level, cache) for _, level in levels]
        self.images = [
            describe(pages, level, number)
            for pages, (number, level) in zip(self.series, levels, strict=True)
        ]
        letters = tifffile_axes(self.series[0], levels[0][1])
        if any(
            axis in "IQ" and n > 1 for axis, n in zip(letters, self.series[0].shape, strict=True)
        ):
            self.guessed_axes = self.images[0].axes
        pairs = zip(self.series, self.images, strict=True)
        wanted = [(pages, image) for pages, image in pairs if not image.unsuitable]
        expanded = any(image.pixels.shape != pages.shape for pages, image in wanted)
        self.in_place = (
            not expanded
            and all(pages.can_encode for pages, _ in wanted)
            and can_patch(self.path, [pages for pages, _ in wanted])
        )
        if not self.in_place:
            self.notes += [convertible.PALETTE_NOTE] * expanded
            self.notes.append("it is written as a plain uncompressed TIFF")
            self.notes += convertible.dropped(self.metadata().others)

    def _is_misdescribed(self) -> bool:
        """As when a writer was stopped early. tifffile would then take the first page alone."""
        series = self.file.series
        described = sum(len(level) for each in series for level in each.levels)
        return series[0].kind == "shaped" and described < len(self.file.pages)

    def _check_complete(self) -> None:
        pages = self.file.pages
        if not pages:
            raise FileError("it is truncated or damaged: it has no readable TIFF directory")
        position, size = pages.next_page_offset, self.file.filehandle.size
        self.file.filehandle.seek(position or 0)
        link = self.file.filehandle.read(self.file.tiff.offsetsize)
        if any(link) and not self.file.is_scanimage:
            raise FileError(
                f"it is truncated or damaged after page {len(pages)}, at {size:,} bytes"
            )
        promised = (self.file.imagej_metadata or {}).get("images", 1)
        if promised > len(pages) and self.file.series[0].kind != "imagej":
            if len(pages) == 1:  # a large stack has only one directory
                raise FileError(
                    f"it is truncated: it holds fewer than the {promised} planes it lists"
                )
            self.notes.append(f"it holds {len(pages)} of the {promised} planes that it lists")

    def write(self, targets: Sequence[Path], pixels: Sequence[Pixels]) -> None:
        if not self.in_place:
            pairs = zip(self.images, self.rendered(pixels), strict=True)
            write_tiff(targets[0], [replace(i, pixels=p) for i, p in pairs], self.metadata())
            return
        replacements = [
            Replacement(pages, image.axes, each, self.quality)
            for pages, image, each in zip(
                self.series, self.images, self.rendered(pixels), strict=True
            )
            if not image.unsuitable
        ]
        patch(self.path, targets[0], replacements, self._ome_xml(targets[0], changed=True))

    def copy(self, sources: Sequence[Path], targets: Sequence[Path]) -> None:
        patch(self.path, targets[0], [], self._ome_xml(targets[0], changed=False))

    def _ome_xml(self, target: Path, changed: bool) -> dict[int, Entry]:
        """Its file's old name and UUID would lead readers back to the noisy original."""
        xml, alone = self.description, self.file.is_ome
        if not alone and (b"BinaryOnly" in xml or not _FILE_NAME.search(xml)):
            return {}  # a companion file, which is not rewritten, may know it by its UUID
        if alone:
            xml = self._xml_naming(target.name.removeprefix("."))  # written hidden, then renamed
        if changed:  # the files of a set must all arrive at the same new UUIDs
            space = uuid.uuid4() if alone else uuid.NAMESPACE_OID
            xml = _UUID.sub(
                lambda old: old[1] + uuid.uuid5(space, old[2].decode()).urn.encode(), xml
            )
        return {DESCRIPTION: Entry(ASCII, len(xml), xml)}

    def rendered(self, pixels: Sequence[Pixels]) -> Sequence[Pixels]:
        return [
            offset_chroma(each, image.axes)
            if pages.page.photometric == PHOTOMETRIC.CIELAB
            else each
            for each, pages, image in zip(pixels, self.series, self.images, strict=True)
        ]

    def metadata(self) -> Metadata:
        page: Any = self.series[0].page
        with self.path.open("rb") as file:
            exif = exif_block(file, described=self.file.series[0].kind in ("generic", "uniform"))
        others = [f"the tag {tag.name}" for tag in page.tags if tag.code not in _CARRIED_TAGS]
        if self.file.is_ome or self.file.is_imagej:
            others.append("OME or ImageJ metadata (voxel size, channel names)")
        if "MakerNote" in page.tags.valueof(34665, ()):
            others.append("the maker note")
        if page.photometric == PHOTOMETRIC.PALETTE and "S" not in self.images[0].axes:
            others.append("the lookup table")
        scale = _DOTS_AN_INCH.get(page.resolutionunit) if 282 in page.tags else None
        plain = page.photometric in (1, 2, 3, 4) or "S" in self.images[0].axes
        return Metadata(
            exif=exif,
            icc=page.tags.valueof(ICC),
            xmp=page.tags.valueof(XMP),
            dpi=(page.resolution[0] * scale, page.resolution[1] * scale) if scale else None,
            colour=None if plain and page.photometric else page.photometric.name.lower(),
            premultiplied=1 in page.extrasamples,
            others=tuple(others),
        )

    def close(self) -> None:
        self.file.close()
