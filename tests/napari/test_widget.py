"""The widget, offscreen. The viewer is only its model, since a canvas needs OpenGL."""

import os
import threading
import tomllib
from contextlib import closing
from importlib.resources import files
from itertools import islice
from pathlib import Path

import dask.array
import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManifest
from npe2.manifest.utils import import_python_name
from qtpy.QtCore import QEvent, QEventLoop
from qtpy.QtWidgets import QApplication, QWidget

import fewatoms as fa
from fewatoms.io import limits
from fewatoms.napari.widget import DenoiseWidget
from fewatoms.napari.work import denoising
from tests.scenes import noisy_bytes

STACK = np.random.default_rng(0).poisson(40, (3, 48, 56)).astype(np.uint16)


@pytest.fixture(scope="module")
def application():
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    return QApplication.instance() or QApplication([])


@pytest.fixture
def widget(application):
    """Widgets must not be left to the garbage collector, which may run in any thread."""
    yield DenoiseWidget(ViewerModel())
    for window in application.topLevelWidgets():
        window.deleteLater()
    application.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def finish(widget):
    while widget.worker:
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    return widget.viewer.layers


def press(widget, name):
    getattr(widget, name).click()
    return finish(widget)


def test_napari_is_led_to_the_widget():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    package, name = project["project"]["entry-points"]["napari.manifest"]["fewatoms"].split(":")
    offers = PluginManifest.from_file(files(package) / name).contributions
    (command,), (entry,) = offers.commands, offers.widgets
    assert entry.command == command.id and import_python_name(command.python_name) is DenoiseWidget


def test_it_lists_the_image_layers_and_guesses_their_axes(widget):
    assert not widget.denoise.isEnabled()
    viewer = widget.viewer
    viewer.add_image(STACK, name="movie", axis_labels=("time", "y", "x"))
    viewer.add_labels(STACK)
    assert (widget.layer.count(), widget.axes.text()) == (1, "TYX")
    widget.axes.setText("CYX")
    viewer.add_image(noisy_bytes(40, 48, 3), name="photo").name = "renamed"
    assert widget.axes.text() == "CYX" and widget.layer.itemText(1) == "renamed"
    viewer.layers.remove("movie")
    assert widget.axes.text() == "YXS" and widget.denoise.isEnabled()
    viewer.add_image(STACK, name="selected")
    assert DenoiseWidget(viewer).layer.currentText() == "selected"


@pytest.mark.parametrize("wrap", [np.asarray, dask.array.from_array])
def test_denoising_adds_the_result_and_the_removed_noise(widget, wrap):
    source = widget.viewer.add_image(wrap(STACK), scale=(4, 1, 1), colormap="green", name="a")
    widget.show_removed.setChecked(True)
    widget.strength.setValue(0.8)
    shown = []
    widget.progress.valueChanged.connect(shown.append)
    _, result, removed = press(widget, "denoise")
    expected = fa.denoise(STACK, strength=0.8, spacing=(4, 1, 1), keep_faint=True)
    assert np.array_equal(result.data, expected) and result.data.dtype == STACK.dtype
    assert np.array_equal(removed.data, STACK - expected.astype(float)) and removed.data.any()
    assert (result.colormap.name, result.contrast_limits) == ("green", source.contrast_limits)
    assert 100 in shown and "sigma" in widget.status.text() and widget.layer.currentText() == "a"


def test_a_preview_lies_over_the_view_with_the_values_of_the_full_run(widget):
    place = {"scale": (1, 2, 3), "translate": (0, 10, 20), "affine": np.diag([1, 0.5, 2, 1])}
    source = widget.viewer.add_image(STACK, **place)
    widget.axes.setText("tyx")
    widget.viewer.dims.set_current_step(0, 2)
    source.corner_pixels = np.array([[0, 8, 20], [0, 30, 50]])  # which a canvas would set
    press(widget, "preview")
    source.corner_pixels = np.array([[0, 8, 20], [0, 30, 50]])
    _, preview = press(widget, "preview")
    assert np.allclose(preview.data_to_world((0, 1, 1)), source.data_to_world((2, 9, 21)))
    _, result = press(widget, "denoise")
    assert np.array_equal(preview.data, result.data[2:3, 8:31, 20:51])


def test_a_pyramid_is_denoised_at_its_finest_level_and_alpha_is_kept(widget):
    photo = np.dstack([noisy_bytes(48, 56, 3), STACK[0].astype(np.uint8)])
    widget.viewer.add_image([photo, photo[::2, ::2]], multiscale=True, rgb=True)
    _, result = press(widget, "denoise")
    assert (result.data != photo).any(axis=(0, 1)).tolist() == [True, True, True, False]


@pytest.mark.parametrize("by_closing", [False, True])
def test_cancel_stops_between_tiles_and_adds_no_layer(widget, monkeypatch, by_closing):
    dock = QWidget()
    widget.setParent(dock)
    clicked, closed = threading.Event(), threading.Event()

    def waiting(*arguments):
        with closing(denoising(*arguments)) as steps:
            try:
                yield from islice(steps, 2)
                clicked.wait(60)
                return (yield from steps)
            except GeneratorExit:
                closed.set()

    monkeypatch.setattr("fewatoms.napari.widget.denoising", waiting)
    widget.viewer.add_image(np.tile(STACK, (10, 1, 1)), axis_labels=("t", "y", "x"))
    widget.denoise.click()
    assert widget.cancel.isEnabled() and not widget.denoise.isEnabled()
    while widget.progress.value() <= 0:
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    if by_closing:
        widget.setParent(None)
    else:
        widget.cancel.click()
    clicked.set()
    assert len(finish(widget)) == 1 and widget.status.text() == "Cancelled."
    assert closed.is_set() and widget.denoise.isEnabled()


def test_mistakes_are_one_line_in_the_widget(widget, monkeypatch):
    widget.viewer.add_image(STACK)
    widget.axes.setText("YX")
    assert len(press(widget, "denoise")) == 1 and "do not fit" in widget.status.text()
    widget.axes.setText("ZYX")
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    assert len(press(widget, "denoise")) == 1 and "preview a smaller" in widget.status.text()


def test_a_doubt_is_shown(widget):
    widget.viewer.add_image(np.add.outer(np.sin(np.arange(64) / 9), np.cos(np.arange(64) / 7)))
    press(widget, "denoise")
    assert "Doubt: no noise" in widget.status.text()
