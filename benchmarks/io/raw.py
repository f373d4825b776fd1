"""Camera RAW: quality beside developing first, the DNG in editors, speed, and lossy saving.

`editors` needs darktable-cli, rawtherapee-cli and exiftool.
"""

import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import rawpy
import tifffile
from PIL import Image
from scipy import ndimage

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, as_bytes, images, score
from fewatoms.image import read_all
from fewatoms.io import open_document, write_document
from fewatoms.metrics import psnr
from fewatoms.noise.mosaic.pattern import BAYER, X_TRANS

BLACK, WHITE, READ_NOISE = 2048, 16383, 2
NEUTRAL = np.array([0.5, 1, 0.66])
SRGB_TO_CAMERA = NEUTRAL[:, None] * [[0.62, 0.33, 0.05], [0.09, 0.76, 0.15], [0.03, 0.27, 0.70]]
XYZ_TO_SRGB = [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]]
ELECTRONS = {"low": 10_000, "medium": 2000, "high": 400, "very high": 80}
"""At white, by ISO."""


def sheets(data, count):
    """Four photos on each, since LibRaw develops X-Trans well only above 512 pixels a side."""
    crops = [photo[24:288, 24:288] for photo in images(data, "cbsd68")]
    crops = np.array(crops[1 :: len(crops) // (4 * count)][: 4 * count])
    return crops.reshape(count, 2, 2, 264, 264, 3).swapaxes(2, 3).reshape(count, 528, 528, 3)


def through_filter(photo, pattern, blur=0):
    """The light on each site, from 0 to 1."""
    photo = ndimage.gaussian_filter(photo / 255, blur, axes=(0, 1))
    linear = np.where(photo <= 0.04045, photo / 12.92, ((photo + 0.055) / 1.055) ** 2.4)
    colours = pattern.colours(0, 0, *photo.shape[:2])[..., None]
    return 0.6 * np.take_along_axis(linear @ SRGB_TO_CAMERA.T, colours, 2)[..., 0]


def exposed(light, electrons):
    rng = np.random.default_rng(0)
    return rng.normal(rng.poisson(light * electrons), READ_NOISE) / electrons


def write_dng(path, light, pattern, orientation=1):
    def fractions(values):
        return [part for value in np.ravel(values) for part in (round(value * 10_000), 10_000)]

    tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
        (33421, "H", 2, (pattern.period,) * 2),
        (33422, "B", pattern.period**2, np.ravel(pattern.rows).tolist()),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50714, "H", 1, BLACK),
        (50717, "H", 1, WHITE),
        (50721, "2i", 9, fractions(SRGB_TO_CAMERA @ XYZ_TO_SRGB)),
        (50728, "2I", 3, fractions(NEUTRAL)),
        (50778, "H", 1, 21),
    ]
    counts = np.rint(BLACK + light * (WHITE - BLACK)).clip(0, WHITE).astype(np.uint16)
    options = {"photometric": "cfa", "metadata": None, "subfiletype": 0, "extratags": tags}
    tifffile.imwrite(path, counts, **options)
    return path


def developed(source, **options):
    target = source.with_suffix(".tif")
    fa.denoise_file(source, target, force=True, threads=THREADS, **options)
    return tifffile.imread(target)


def quality(data):
    """Eight photos through a simulated camera with a read noise of 2 electrons, and white at
    10,000, 2,000, 400 or 80. The soft lens blurs by 1 pixel. PSNR is to the noise-free mosaic,
    developed alike."""
    yield "filter", "lens", "ISO", "noisy", "developed, then denoised", "as a mosaic", "gain"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.dng")
        for pattern, blur in product((BAYER, X_TRANS), (0, 1)):
            lights = [through_filter(sheet, pattern, blur) for sheet in sheets(data, 2)]
            cleans = [developed(write_dng(path, light, pattern), strength=0) for light in lights]
            for iso, electrons in ELECTRONS.items():
                scores = []
                for light, clean in zip(lights, cleans, strict=True):
                    noisy = developed(
                        write_dng(path, exposed(light, electrons), pattern), strength=0
                    )
                    results = noisy, fa.denoise(noisy, threads=THREADS), developed(path)
                    scores.append([psnr(clean, result, 65535) for result in results])
                means = np.mean(scores, 0)
                figures = (f"{value:.2f}" for value in (*means, means[2] - means[1]))
                yield pattern.name, "soft" if blur else "sharp", iso, *figures


def _run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


def _libraw(source, folder):
    with rawpy.imread(str(source)) as raw:
        options = {"use_camera_wb": True, "no_auto_bright": True, "adjust_maximum_thr": 0}
        return raw.postprocess(output_bps=16, **options)


def _exported(target):
    picture = tifffile.imread(target) if target.exists() else None
    target.unlink(missing_ok=True)
    return picture


def _darktable(source, folder):
    settings = "--configdir", folder / "darktable", "--cachedir", folder / "darktable"
    workflow = "--conf", "plugins/darkroom/workflow=none"
    depth = "--conf", "plugins/imageio/format/tiff/bpp=16"
    _run("darktable-cli", source, folder / "out.tif", "--core", *settings, *workflow, *depth)
    return _exported(folder / "out.tif")


def _rawtherapee(source, folder):
    _run("rawtherapee-cli", "-o", folder / "out.tif", "-t", "-b16", "-Y", "-q", "-c", source)
    return _exported(folder / "out.tif")


def _compared(old, new):
    if new is None:
        return "does not open"
    if old is None:
        return "opens (the source does not)"
    if old.shape != new.shape:
        return f"{new.shape[1]} x {new.shape[0]}, from {old.shape[1]} x {old.shape[0]}"
    return f"{abs(new.mean((0, 1)) / old.mean((0, 1)) - 1).max():.2%}"


def _complaints(path):
    return set(
        _run("exiftool", "-validate", "-warning", "-error", "-a", "-s3", path).splitlines()[1:]
    )


def editors(data):
    """The largest change in the mean of a colour, where the size and the orientation are equal."""
    yield "file", "size", "LibRaw", "darktable", "RawTherapee", "new complaints of exiftool"
    with tempfile.TemporaryDirectory() as name:
        folder, sheet = Path(name), np.pad(sheets(data, 1)[0], [(0, 0), (0, 72), (0, 0)], "reflect")
        sources = [data / "files/raw/colorchart.dng", data / "field/raw/dc50.kdc"]
        for pattern, orientation in (BAYER, 6), (X_TRANS, 8):
            light = exposed(through_filter(sheet, pattern, 0.7), ELECTRONS["medium"])
            sources.append(write_dng(folder / f"{pattern.name}.dng", light, pattern, orientation))
        for source in sources:
            target = folder / f"{source.stem}.denoised.dng"
            fa.denoise_file(source, target, threads=THREADS)
            yield (
                source.name,
                f"{target.stat().st_size / source.stat().st_size:.2f}x",
                *(
                    _compared(editor(source, folder), editor(target, folder))
                    for editor in (_libraw, _darktable, _rawtherapee)
                ),
                "; ".join(_complaints(target) - _complaints(source)) or "none",
            )


_MEASURED = """
import sys, time
import fewatoms as fa
fa.denoise_file(sys.argv[1], threads=1)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.process_time(), int(peak.split()[1]) / 1e6)
"""


def speed(data):
    """24 MP, file to file, on one thread each. They run side by side, so the load is the same."""
    yield "24 MP", "CPU s", "peak GB"
    with tempfile.TemporaryDirectory() as name:
        folder, sheet = Path(name), sheets(data, 1)[0]

        def large(values):
            margins = [(0, 4000 - len(values)), (0, 6000 - len(values))] + [(0, 0)] * (
                values.ndim - 2
            )
            return np.pad(values, margins, "wrap")

        light = exposed(through_filter(sheet, BAYER, 0.7), ELECTRONS["high"])
        write_dng(folder / "a.dng", large(light.astype(np.float32)), BAYER)
        small = write_dng(folder / "small.dng", light, BAYER)
        white = np.rint(257 * add_noise(sheet, 10).clip(0, 255)).astype(np.uint16)
        tifffile.imwrite(folder / "a.tif", large(white))
        tifffile.imwrite(folder / "developed.tif", large(developed(small, strength=0)))
        kinds = {
            "Bayer DNG to DNG": "a.dng",
            "the same, developed to a TIFF first": "developed.tif",
            "a 16-bit colour TIFF with white noise": "a.tif",
        }
        commands = [[sys.executable, "-c", _MEASURED, folder / each] for each in kinds.values()]
        runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
        for title, run in zip(kinds, runs, strict=True):
            seconds, peak = map(float, run.communicate()[0].split())
            yield title, f"{seconds:.1f}", f"{peak:.2f}"


def saving(data):
    """A noisy lossy file, denoised: PSNR to the clean photo, and the size over the source's."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    yield "source", "noisy", "denoised", "saved", "size", "saved at 95", "size"
    clean = sheets(data, 1)[0]
    kinds = [("jpg", 60, 5), ("jpg", 75, 10), ("jpg", 90, 10), ("webp", 80, 10), ("heic", 50, 10)]
    with tempfile.TemporaryDirectory() as folder:
        for suffix, level, sigma in kinds:
            source, exact = Path(folder, f"a.{suffix}"), Path(folder, "exact.png")
            Image.fromarray(as_bytes(add_noise(clean, sigma))).save(source, quality=level)
            fa.denoise_file(source, exact, force=True, threads=THREADS)
            row = [f"{score(clean, np.asarray(Image.open(each))):.2f}" for each in (source, exact)]
            for asked in None, 95:
                with open_document([source]) as document, open_document([exact]) as result:
                    document.quality, target = asked, source.with_stem("b")
                    write_document(document, [target], [read_all(result.images[0].pixels)])
                row.append(f"{score(clean, np.asarray(Image.open(target))):.2f}")
                row.append(f"{target.stat().st_size / source.stat().st_size:.2f}x")
            yield f"{suffix.upper()} {level}, sigma {sigma}", *row


TABLES = [quality, editors, speed, saving]
