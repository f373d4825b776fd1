"""Small pictures and metadata for the tests of the file formats."""

import numpy as np
from PIL import Image as Pillow
from PIL import ImageCms

from fewatoms.image import read_all
from fewatoms.io import open_document, write_document

XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">a caption</x:xmpmeta>'
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
ORIENTATION, MAKE, ISO, EXIF, GPS = 274, 271, 34855, 34665, 34853


def noise(shape, dtype="uint8", seed=0, top=None):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(1, top or min(np.iinfo(dtype).max, 60_000), shape).astype(dtype)


def scene(height=40, width=56, samples=3):
    """Smooth enough to come through a lossy format, and unlike itself turned or mirrored."""
    y, x, s = np.ogrid[:height, :width, :samples]
    values = 120 + 50 * np.sin(x / 17 + s / 2) + 60 * y / height
    return values.astype(np.uint8).squeeze()


def exif(orientation=6):
    tags = Pillow.Exif()
    tags[ORIENTATION], tags[MAKE] = orientation, "A camera"
    tags.get_ifd(EXIF)[ISO] = 3200
    tags.get_ifd(GPS)[1] = "N"
    return tags.tobytes()


def assert_has_exif(tags, orientation=6):
    assert (tags.get(ORIENTATION), tags[MAKE]) == (orientation, "A camera")
    assert (tags.get_ifd(EXIF)[ISO], tags.get_ifd(GPS)[1]) == (3200, "N")


def rewrite(source, change=np.invert, name=None, axes=None):
    """Write a file again with `change` made to each image. Gives the new path and the document."""
    target = source.with_name(name or f"new{source.suffix}")
    with open_document([source], axes=axes) as document:
        arrays = [np.array(read_all(image.pixels)) for image in document.images]
        pairs = zip(document.images, arrays, strict=True)
        write_document(document, [target], [a if i.unsuitable else change(a) for i, a in pairs])
    return target, document


def darker(pixels):
    return pixels - 20


def first_image(path, axes=None):
    with open_document([path], axes=axes) as document:
        return document.images[0]


def error(a, b):
    return np.abs(np.asarray(a, float) - b).mean()
