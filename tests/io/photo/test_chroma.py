import numpy as np
import pytest
from PIL import Image

from fewatoms.io.photo.chroma import for_subsampling
from tests.io.pictures import darker, rewrite
from tests.scenes import rms


def patches(height, width):
    colours = np.random.default_rng(0).integers(70, 186, (height, width, 3), np.uint8)
    return colours.repeat(3, 0).repeat(5, 1)[:height, :width]


@pytest.mark.parametrize("subsampling", ["4:2:2", "4:2:0"])
def test_colours_do_not_bleed_when_a_jpeg_is_written_again(tmp_path, subsampling):
    source, plain = tmp_path / "in.jpg", tmp_path / "plain.jpg"
    Image.fromarray(patches(151, 67)).save(source, quality=100, subsampling=subsampling)
    ours, _ = rewrite(source, darker)
    wanted = darker(np.asarray(Image.open(source)))
    Image.fromarray(wanted).save(plain, quality=100, subsampling=subsampling)
    errors = [rms(np.asarray(Image.open(path), float) - wanted) for path in (ours, plain)]
    assert errors[0] < errors[1] / 3


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (129, 5), (130, 16)])
@pytest.mark.parametrize("step", [(1, 2), (2, 2)])
def test_a_flat_colour_is_kept_at_any_size(shape, step):
    result = np.asarray(for_subsampling(np.full((*shape, 3), [200, 30, 90], np.uint8), step))
    np.testing.assert_array_equal(result, np.full((*shape, 3), [88, 129, 208]))
