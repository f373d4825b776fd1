"""python -m tests.io.fuzz KIND SECONDS FOLDER: fuzz one of the project's own parsers with atheris.

A file must be refused when it is read, or else be written again and read back as it was written.
The shortest input for each way of breaking that rule is kept in the folder, with its traceback.
"""

import faulthandler
import io
import os
import resource
import signal
import struct
import sys
import traceback
import warnings
import zlib
from contextlib import ExitStack
from math import prod
from pathlib import Path

import atheris
import numpy as np
import tifffile
from astropy.io import fits
from PIL import Image

with atheris.instrument_imports(include=["fewatoms"]):
    import fewatoms.io.fits
    import fewatoms.io.geotiff
    import fewatoms.io.photo.jpeg
    import fewatoms.io.photo.png
    import fewatoms.io.photo.webp
    import fewatoms.io.tiff.document  # noqa: F401
    from fewatoms.errors import FewatomsError
    from fewatoms.image import read_all
    from fewatoms.io import check_targets, open_document, write_document

from tests.io.pictures import XMP, exif, noise

_MOST_SAMPLES, _MOST_SECONDS, _MOST_BYTES = 200_000, 2, 6 << 30


def _pictures(format, *kinds):
    for mode, frames, options in kinds:
        first, *rest = (
            Image.fromarray(noise((9, 12, 3), seed=n)).convert(mode) for n in range(frames)
        )
        more = {"save_all": True, "append_images": rest} if rest else {}
        first.save(
            file := io.BytesIO(), "MPO" if rest and format == "JPEG" else format, **options, **more
        )
        yield file.getvalue()


def seeds(kind):
    rich = {"exif": exif(), "xmp": XMP, "icc_profile": bytes(40), "dpi": (72, 72)}
    if kind == "png":
        keyed = {"transparency": 3}
        kinds = ("RGB", 1, rich), ("P", 1, keyed), ("L", 1, keyed), ("RGBA", 2, {}), ("P", 2, {})
        yield from _pictures("PNG", *kinds, ("1", 1, {}), ("I;16", 1, {}))
    elif kind == "jpg":
        kinds = ("RGB", 1, rich), ("L", 1, {"progressive": True}), ("CMYK", 1, {}), ("L", 2, {})
        yield from _pictures("JPEG", *kinds)
    elif kind == "webp":
        exact = {"lossless": True}
        kinds = ("RGB", 1, rich), ("RGB", 1, exact), ("LA", 1, {}), ("RGB", 2, {}), ("L", 2, exact)
        yield from _pictures("WEBP", *kinds)
    elif kind == "tif":
        yield from _pictures(
            "TIFF", ("RGB", 1, rich), ("P", 1, {}), ("L", 1, {"compression": "jpeg"})
        )
        for options in (
            {"compression": "zlib", "predictor": True, "rowsperstrip": 5, "byteorder": ">"},
            {"tile": (16, 16), "bigtiff": True, "metadata": None},
            {"imagej": True},
            {"ome": True, "compression": "packbits"},
        ):
            tifffile.imwrite(file := io.BytesIO(), noise((2, 9, 12), "u2"), **options)
            yield file.getvalue()
    else:
        cards = fits.Header({"BLANK": 3, "CTYPE3": "FREQ", "BUNIT": "adu", "BAYERPAT": "RGGB"})
        for units in (
            [fits.PrimaryHDU(noise((2, 9, 12), "u2"), fits.Header(cards.cards[:3]))],
            [fits.PrimaryHDU(noise((8, 12), "i2"), cards), fits.ImageHDU(noise((3, 4)), name="DQ")],
            [fits.PrimaryHDU(), fits.CompImageHDU(noise((9, 12), "i2"))],
            [fits.PrimaryHDU(), fits.CompImageHDU(noise((9, 12), "f4"))],
        ):
            fits.HDUList(units).writeto(file := io.BytesIO())
            yield file.getvalue()


def with_png_checksums(data):
    """Or hardly any input would get past them."""
    data, start = bytearray(data), 8
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        struct.pack_into(">I", data, end, zlib.crc32(data[start + 4 : end]))
        start = end + 4
    return bytes(data)


def check(source):
    with ExitStack() as stack:
        try:
            document = stack.enter_context(open_document([source]))
            if sum(prod(image.pixels.shape) for image in document.images) > _MOST_SAMPLES:
                return
            old = [np.array(read_all(image.pixels)) for image in document.images]
        except FewatomsError:
            return
        if not all(map(np.any, old)):  # an empty image is never written anew
            return
        new = [
            values if image.unsuitable else np.flip(values, image.axes.index("X"))
            for image, values in zip(document.images, old, strict=True)
        ]
        write_document(document, [target := source.with_stem("target")], new)
        with open_document([target]) as again:
            back = [read_all(image.pixels) for image in again.images]
        if source.suffix != ".webp":  # whose encoder leaves out an alpha that hides nothing
            assert sum(map(np.size, back)) == sum(map(np.size, new))
        if source.suffix == ".png" and b"tRNS" not in source.read_bytes():
            assert all(map(np.array_equal, back, new))
        for target in (source.with_name(f"converted.{kind}") for kind in ("tif", "png", "jpg")):
            try:
                check_targets(document, [target])
            except FewatomsError:
                continue
            write_document(document, [target], new)


class _Slow(BaseException):
    pass


def _stop(*_):
    raise _Slow


def main(kind, seconds, folder):
    corpus, source = folder / "corpus", folder / f"source.{kind}"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seeds(kind)):
        (corpus / f"seed{number}").write_bytes(data)
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_BYTES, _MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 5))
    signal.signal(signal.SIGXCPU, lambda *_: os._exit(0))
    signal.signal(signal.SIGVTALRM, _stop)

    def one(data):
        source.write_bytes(data := with_png_checksums(data) if kind == "png" else data)
        signal.setitimer(signal.ITIMER_VIRTUAL, _MOST_SECONDS)
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                warnings.filterwarnings("ignore", module="PIL")  # which names damaged EXIF
                check(source)
            assert not caught, f"{caught[0].filename}: {caught[0].message}"
        except (Exception, _Slow) as error:
            root = error
            while root.__cause__ or root.__context__:
                root = root.__cause__ or root.__context__
            frames = traceback.extract_tb(root.__traceback__)
            own = [each for each in frames if "/fewatoms/" in each.filename] or frames
            stage = traceback.extract_tb(error.__traceback__)[1:2] or frames
            name = f"{stage[0].lineno}-{Path(own[-1].filename).stem}{own[-1].lineno}"
            kept = folder / f"{name}-{type(root).__name__}.{kind}"
            if not kept.exists() or len(data) < kept.stat().st_size:
                kept.write_bytes(data)
                kept.with_suffix(".txt").write_text(traceback.format_exc())
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    options = f"-artifact_prefix={folder}/", "-rss_limit_mb=0"
    atheris.Setup([sys.argv[0], str(corpus), *options], one)
    atheris.Fuzz()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
