"""The files beside a picture that place it on the map, and that GDAL reads as part of it."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from fewatoms.base.atomic import SIDECARS

_PLACING = ".wld", ".prj", ".rpb", ".rpc", "_rpc.txt", ".imd", ".tab"
_AUX_XML, _OVERVIEWS = ".aux.xml", ".ovr"
_GEO_ELEMENT = re.compile(
    rb"<(GeoTransform|GCPList|SRS|NoDataValue|Scale|Offset|MDI key=.LINE_OFF)"
)
_MAPINFO_RASTER = re.compile(rb'(?is)\W*!table.*?\bType\s+"?RASTER')
_MAPINFO_NAME = re.compile(rb'(?im)^(\s*File\s+)"[^"\n]*"')


def by_stem(path: Path) -> dict[str, Path]:
    """Those that share the picture's stem, by their ending. A world file's is "w" or "ww"."""
    stem = os.fspath(path).removesuffix(path.suffix)
    found = {kind: _in_either_case(stem, ending) for kind, ending in _endings(path).items()}
    if (tab := found[".tab"]) and not _MAPINFO_RASTER.match(_start(tab)):
        del found[".tab"]  # tables of measurements have this ending too
    return {kind: sidecar for kind, sidecar in found.items() if sidecar}


def appended(path: Path) -> dict[str, Path]:
    """Those that add an ending to the picture's whole name."""
    found = {ending: _in_either_case(os.fspath(path), ending) for ending in SIDECARS}
    return {ending: sidecar for ending, sidecar in found.items() if sidecar}


def all_of(path: Path) -> list[Path]:
    return [*by_stem(path).values(), *appended(path).values()]


def is_on_the_map(path: Path) -> bool:
    aux = appended(path).get(_AUX_XML)
    return bool(by_stem(path) or (aux and _GEO_ELEMENT.search(aux.read_bytes())))


def carried(source: Path, target: Path, *, with_appended: bool = True) -> dict[Path, bytes]:
    """The sidecars that a result at `target` needs, with their contents."""
    endings, files = _endings(target), {}
    for kind, sidecar in by_stem(source).items():
        if ending := endings.get(kind):
            ending = ending.upper() if sidecar.suffix.isupper() else ending
            data = sidecar.read_bytes()
            if kind == ".tab":  # results are written hidden, and then renamed
                name = b'"%s"' % os.fsencode(target.name.removeprefix("."))
                data = _MAPINFO_NAME.sub(rb"\1" + name.replace(b"\\", rb"\\"), data, count=1)
            files[target.with_name(target.stem + ending)] = data
    for ending, sidecar in appended(source).items() if with_appended else ():
        if ending != _OVERVIEWS:
            data = sidecar.read_bytes()
            files[Path(f"{target}{ending}")] = (
                _without_statistics(data) if ending == _AUX_XML else data
            )
    return files


def left_behind(source: Path) -> list[str]:
    lost = ["the overviews in its .ovr file"] if _OVERVIEWS in appended(source) else []
    for start in os.fspath(source), os.fspath(source).removesuffix(source.suffix):
        if (aux := _in_either_case(start, ".aux")) and _start(aux).startswith(b"EHFA_HEADER_TAG"):
            lost.append(f"{aux.name}, which may place it on the map")
    return lost


def in_the_way(source: Path, target: Path) -> list[Path]:
    """Files beside `target` that its sidecars would replace, or that would pass for its own."""
    wanted, own = carried(source, target), all_of(source)
    world = [path for kind, path in by_stem(target).items() if kind in ("w", "ww")]
    present = {*filter(os.path.lexists, wanted), *appended(target).values(), *world}
    return sorted(
        path
        for path in present
        if not (
            path.is_file()
            and (any(map(path.samefile, own)) or path.read_bytes() == wanted.get(path))
        )
    )


def _endings(path: Path) -> dict[str, str]:
    suffix = path.suffix.lower()
    world = {"w": f"{suffix[:2]}{suffix[-1]}w", "ww": f"{suffix}w"} if len(suffix) > 3 else {}
    return world | {ending: ending for ending in _PLACING}


def _in_either_case(start: str, ending: str) -> Path | None:
    spellings = dict.fromkeys([ending, ending.upper(), ending.replace("_rpc", "_RPC")])
    names = (start + each for each in spellings)
    return next(map(Path, filter(os.path.isfile, names)), None)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _without_statistics(aux_xml: bytes) -> bytes:
    """Statistics, histograms and overviews describe the old pixels."""
    try:
        root = ElementTree.fromstring(aux_xml)
    except ElementTree.ParseError:  # GDAL's own parser is more lenient
        return aux_xml
    for parent in list(root.iter()):
        parent[:] = [
            child
            for child in parent
            if child.tag != "Histograms"
            and not child.get("key", "").startswith(("STATISTICS_", "OVERVIEW_FILE"))
        ]
    return ElementTree.tostring(root)
