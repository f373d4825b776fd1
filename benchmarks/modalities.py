"""Each instrument's own noise, beside the usual filter of its field."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from astropy.io import fits
from scipy import ndimage, stats

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import add_noise, images, read, score
from tests import peers, phantoms

denoise = partial(fa.denoise, threads=THREADS)
SCALES = {
    "intensity": (np.positive, np.positive),
    "amplitude": (np.sqrt, np.square),
    "decibels": (lambda x: 10 * np.log10(x), lambda x: 10 ** (x / 10)),
}


def pair(values, form=".2f"):
    return " / ".join(format(value, form) for value in values)


def ultrasound(data):
    """Three scans a row, with the options that a DICOM header implies."""
    yield "beam, px", "input, dB", "best blur", "fewatoms", "edge slope: blur / fewatoms"
    for name, shape in {
        "0.7 x 1.2": {"beam": (0.7, 1.2)},
        "1.2 x 2.5": {},
        "1.2 x 2.5, sector": {"sector": True},
        "2 x 5": {"beam": (2, 5)},
        "1.5 x 3, sector, 3 angles": {"beam": (1.5, 3), "looks": 3, "sector": True},
    }.items():
        rows = []
        for seed in range(10, 13):
            scan, truth, inside = phantoms.ultrasound(seed, **shape)
            both = (
                peers.best_blur(scan, truth, inside),
                denoise(scan, "ultrasound", keep_faint=True),
            )
            scores = [score(truth[inside], each[inside]) for each in (scan, *both)]
            rows.append(scores + [peers.sharpness(each, truth, inside) for each in both])
        means = np.mean(rows, 0)
        yield name, *(f"{value:.1f}" for value in means[:3]), pair(means[3:], ".0%")


def radar(data):
    """No options. Where there are two figures, the first is that of a 7 x 7 Lee filter."""
    yield (
        "scene",
        "looks found",
        "equivalent looks",
        "error, dB",
        "mean",
        "pits",
        "weakest target",
        "scene in the ratio",
    )
    real = tifffile.imread(data / "field/sar/s1_hill_1_1.tif"), None, None
    scenes = {
        "1 look": ("intensity", phantoms.radar(10)),
        "1 look, oversampled": ("amplitude", phantoms.radar(11, width=0.7)),
        "4.4 looks": ("decibels", phantoms.radar(12, looks=4.4)),
        "4 looks, oversampled": ("intensity", phantoms.radar(13, looks=4, width=0.7)),
        "Sentinel-1": ("intensity", real),
    }
    for name, (scale, (noisy, truth, targets)) in scenes.items():
        stored, back = SCALES[scale][0](noisy), SCALES[scale][1]
        law, result = fa.estimate_noise(stored).transform, denoise(stored, keep_faint=True)
        # The pixels keep their own mean, which is not that of their intensities.
        intensity = back(result) * np.median(ndimage.uniform_filter(noisy / back(result), 32))
        both = peers.lee(noisy, law.looks), back(result) if scale == "intensity" else intensity
        known = truth is not None
        yield (
            f"{name}, {scale}",
            f"{law.looks:.2f}, {law.scale}",
            pair((peers.equivalent_looks(each, noisy) for each in both), ".0f"),
            pair(10 * np.log10(each / truth).std() for each in both) if known else "",
            f"{result.mean() / stored.mean() - 1:+.1%}",
            pair((peers.pits(each, truth) for each in both), "d") if known else "",
            pair((min(x[targets] / noisy[targets]) for x in (both[0], back(result))), ".0%")
            if known
            else "",
            pair(peers.scene_in_ratio(noisy, each) for each in both),
        )


def stripes(data):
    """The peer gives each column its neighbours' mean, at the best width, before denoising."""
    yield "stripes", "noise", "no stripes, dB", "no option", "moment matching", "`stripes`"
    cleans, plain = [image[2:-2, 2:-2] for image in images(data, "set12")[:7]], {}
    kinds = ["offsets", "gains", "few", "periodic", "wide"]
    for kind, size, sigma in [
        ("offsets", 0, 10),
        *((kind, 5, 10) for kind in kinds),
        ("offsets", 10, 10),
        ("offsets", 10, 25),
        ("offsets", 10, 3),
    ]:
        rows = []
        for seed, clean in enumerate(cleans):
            striped = phantoms.column_stripes(np.random.default_rng(99 + seed), clean, kind, size)
            noisy, even = (add_noise(np.float32(x), sigma, seed) for x in (striped, clean))
            if (seed, sigma) not in plain:
                plain[seed, sigma] = score(clean, denoise(even))
            matches = (peers.moment_matching(noisy, width) for width in (1, 2, 4, 8, 16))
            matched = min(matches, key=lambda each: np.std(each - even))
            results = denoise(noisy), denoise(matched), denoise(noisy, stripes="columns")
            rows.append([plain[seed, sigma], *(score(clean, each) for each in results)])
        yield (
            f"{kind} of {size}" if size else "none",
            sigma,
            *(f"{x:.2f}" for x in np.mean(rows, 0)),
        )


def fixed_patterns(data):
    """32 frames of 192 x 192 that pan across a photo, in noise of 10."""
    yield "pattern of 5", "no pattern, dB", "no option", "`stripes`"
    rng, clean = np.random.default_rng(0), phantoms.panned(images(data, "set12")[9], 32, 192)
    noisy, run = add_noise(clean, 10), partial(denoise, axes="TYX")
    plain = score(clean, run(noisy))
    for name, option, shapes in [
        ("fixed columns", "columns", [(192,)]),
        ("fixed columns and pixels", "columns", [(192,), (192, 192)]),
        ("fixed columns, and new rows in each frame", "both", [(192,), (32, 192, 1)]),
    ]:
        frames = noisy + sum(5 * rng.standard_normal(shape, np.float32) for shape in shapes)
        results = run(frames), run(frames, stripes=option)
        yield name, f"{plain:.2f}", *(f"{score(clean, each):.2f}" for each in results)


def thermal(data):
    """What is left of real stripes: the median bend across columns, in means of 16 rows."""
    yield "infrared image", "input", "no option", "moment matching", "`stripes`"
    for path in sorted((data / "field/stripes").glob("*.png")):
        noisy = np.atleast_3d(read(path))[..., 0]
        results = denoise(noisy), denoise(peers.moment_matching(noisy, 4))
        results = noisy, *results, denoise(noisy, stripes="columns")
        bends = (np.diff(ndimage.uniform_filter1d(each, 16, 0), 2) for each in results)
        yield path.stem, *(f"{np.median(abs(each)):.2f}" for each in bends)


def stars(data):
    """Planted where the field is empty. The peer is a Gaussian blur as wide as a star."""
    yield (
        "field",
        "filter",
        "noise left",
        "flux at 3 / 5 sigma",
        "peak at 50",
        "centroids move, px",
        "new detections",
    )
    fields = {
        "Spitzer": (fits.getdata(data / "field/stars/spitzer_example_image.fits")[:, 400:], 0.9),
        "M67 plate": (fits.getdata(data / "field/stars/M6707HH.fits"), 1.2),
        "simulated, undersampled": (phantoms.star_field(10, 384, 0.7, 0.5)[0], 0.7),
    }
    for name, (field, width) in fields.items():
        field = np.nan_to_num(np.float32(field), nan=np.nanmedian(field))
        (sky, sigma), places = peers.sky_of(field), peers.empty_places(field, width)
        peaks = np.resize([3, 5] * 10 + [50], len(places))
        planted = phantoms.stars(field.shape, places, peaks * sigma, width)
        noisy, bright = (
            np.float32(field + planted),
            tuple(places[peaks == 50].round().astype(int).T),
        )
        for way, run in {
            "blur": partial(ndimage.gaussian_filter, sigma=width),
            "fewatoms": partial(denoise, keep_faint="stars"),
        }.items():
            empty, result = run(field), run(noisy)
            kept, true = (peers.fluxes(x, places, width) for x in (result - empty, planted))
            before, after = (peers.centroids(x - sky, places, width) for x in (noisy, result))
            yield (
                name,
                way,
                f"{peers.sky_of(empty)[1] / sigma:.0%}",
                pair((kept[peaks == p].sum() / true[peaks == p].sum() for p in (3, 5)), ".0%"),
                f"{(result - empty)[bright].sum() / planted[bright].sum():.0%}",
                pair(np.median(np.hypot(*(after - before)[peaks == p].T)) for p in (3, 5)),
                peers.new_detections(field, empty, width),
            )


def lesions(data):
    """256 discs in CT noise of 38 HU. The peer is a smoother kernel: a Gaussian blur of 1 px."""
    yield (
        "disc",
        "filter",
        "d' of the observer",
        "contrast",
        "noise, HU",
        "its mean frequency",
        "its kurtosis",
        "edge slope",
    )
    side, ways = (
        512,
        {
            "none": np.positive,
            "blur": partial(ndimage.gaussian_filter, sigma=1),
            "fewatoms": partial(denoise, keep_faint="lesions"),
        },
    )
    empty = np.float32(phantoms.ct_noise(10, side))
    bone = ndimage.gaussian_filter(
        400.0 * (phantoms.regions(np.random.default_rng(0), side, 6) > 0), 0.5
    )
    plain = {way: (run(empty), run(np.float32(empty + bone))) for way, run in ways.items()}
    for diameter, contrast in (6, -30), (12, -12), (4, 80):
        discs = contrast * phantoms.discs(side, diameter)
        for way, run in ways.items():
            present, (absent, edges) = run(np.float32(empty + discs)), plain[way]
            yield (
                f"{diameter} px, {contrast} HU",
                way,
                f"{peers.detectability(*map(peers.squares_of, (present, absent))):.2f}",
                f"{np.sum((present - absent) * discs) / np.sum(discs**2):.0%}",
                f"{absent.std():.0f}",
                *(f"{value:.2f}" for value in peers.noise_texture(absent)),
                f"{peers.sharpness(edges, bone, np.ones_like(bone, bool)):.0%}",
            )


def tomograms(data):
    """Through a file. Where there are two figures, the first is that of a Gaussian blur."""
    yield "volume", "dB", "specks", "skew of the input", "skew", "standard deviation kept"
    import mrcfile

    volumes = {
        "simulated": phantoms.tomogram(10, (48, 128, 128)),
        "microtubule": (tifffile.imread(data / "field/mrc/13pf_MT.tif"), None),
        "EMD-3001, a clean map": (mrcfile.read(data / "field/mrc/EMD-3001.map"), None),
    }
    for name, (noisy, truth) in volumes.items():
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / ("volume.map" if "map" in name else "volume.rec")
            mrcfile.write(source, np.float32(noisy))
            (outcome,) = fa.denoise_file(source, threads=THREADS)
            result = mrcfile.read(outcome.targets[0])
        blurs = [ndimage.gaussian_filter(1.0 * noisy, width) for width in (1.2, 1, 1.5, 2)]
        both = blurs[0] if truth is None else max(blurs, key=partial(score, truth)), result
        yield (
            name,
            "" if truth is None else pair((score(truth, each) for each in both), ".1f"),
            pair((peers.specks(each, noisy.std()) for each in both), "d"),
            f"{stats.skew(noisy, None):.2f}",
            pair(stats.skew(each, None) for each in both),
            pair((each.std() / noisy.std() for each in both), ".0%"),
        )


TABLES = [ultrasound, radar, stripes, fixed_patterns, thermal, stars, lesions, tomograms]
