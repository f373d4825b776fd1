"""The widget: pick a layer, preview what is in view, and denoise."""

from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np
from napari.qt.threading import GeneratorWorker
from qtpy import QtWidgets as Qt
from qtpy.QtCore import QEvent
from qtpy.QtCore import Qt as Flags

from fewatoms.base.choices import NOISE_KINDS
from fewatoms.base.regions import whole
from fewatoms.denoising.settings import Settings
from fewatoms.errors import FewatomsError
from fewatoms.methods.unrolled import Unrolled
from fewatoms.napari import layers
from fewatoms.napari.work import Result, denoising

_METHODS: dict[str, Any] = {"default": "auto", "fast": Unrolled(fast=True), "K-SVD": "ksvd"}
_ROLE = "fewatoms"
"""The key in a layer's metadata that says what this widget made it for."""
_TEMPORARY = "preview", "removed noise in the preview"


class DenoiseWidget(Qt.QWidget):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.worker: Any = None
        self.layer, self.axes = Qt.QComboBox(), Qt.QLineEdit()
        self.noise, self.method, self.strength = Qt.QComboBox(), Qt.QComboBox(), Qt.QDoubleSpinBox()
        self.show_removed = Qt.QCheckBox("Also show the removed noise")
        self.preview, self.denoise, self.cancel = map(
            Qt.QPushButton, ["Preview", "Denoise", "Cancel"]
        )
        self.progress, self.status = Qt.QProgressBar(), Qt.QLabel()
        self._lay_out()
        self.layer.currentTextChanged.connect(self._on_layer)
        self.preview.clicked.connect(lambda: self._start(preview=True))
        self.denoise.clicked.connect(lambda: self._start(preview=False))
        self.cancel.clicked.connect(self._on_cancel)
        self.viewer.layers.events.connect(self._list_layers)
        self._list_layers()
        if selected := self.viewer.layers.selection.active:
            self.layer.setCurrentText(selected.name)

    def changeEvent(self, event: Any) -> None:
        """napari closes a widget by taking it out of its dock."""
        if event.type() == QEvent.Type.ParentChange and self.parent() is None and self.worker:
            self._on_cancel()
        super().changeEvent(event)

    def _lay_out(self) -> None:
        self.axes.setToolTip(
            "One letter an axis: Y, X, Z (depth), T (frames), C (channels), B (bands), S (RGB)"
        )
        self.noise.addItems(NOISE_KINDS)
        self.method.addItems(list(_METHODS))
        self.strength.setRange(0, 5)
        self.strength.setSingleStep(0.1)
        self.strength.setValue(1)
        self.strength.setToolTip("Above 1 smooths more")
        self.preview.setToolTip("Denoise only what is in view")
        self.status.setWordWrap(True)
        self.status.setTextFormat(Flags.TextFormat.PlainText)
        self.layer.setSizeAdjustPolicy(
            Qt.QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        buttons, form = Qt.QHBoxLayout(), Qt.QFormLayout(self)
        for button in self.preview, self.denoise, self.cancel:
            buttons.addWidget(button)
        for name in "layer", "axes", "noise", "method", "strength":
            form.addRow(name.capitalize(), getattr(self, name))
        for row in self.show_removed, buttons, self.progress, self.status:
            form.addRow(row)

    def _list_layers(self, _: Any = None) -> None:
        names = [
            layer.name
            for layer in self.viewer.layers
            if hasattr(layer, "rgb") and layer.metadata.get(_ROLE, "denoised") == "denoised"
        ]
        if names != [self.layer.itemText(n) for n in range(self.layer.count())]:
            chosen = self.layer.currentText()
            self.layer.blockSignals(True)  # or axes that the user typed would be guessed again
            self.layer.clear()
            self.layer.addItems(names)
            self.layer.setCurrentText(chosen)
            self.layer.blockSignals(False)
            if chosen not in names:
                self._on_layer(self.layer.currentText())
        self._enable()

    def _on_layer(self, name: str) -> None:
        try:
            self.axes.setText(layers.axes_of(self.viewer.layers[name]) if name else "")
        except FewatomsError as error:
            self._on_error(error)

    def _enable(self) -> None:
        for button in self.preview, self.denoise:
            button.setEnabled(self.worker is None and self.layer.count() > 0)
        self.cancel.setEnabled(self.worker is not None)

    def _start(self, preview: bool) -> None:
        layer = self.viewer.layers[self.layer.currentText()]
        settings = Settings(
            noise=self.noise.currentText(),
            method=_METHODS[self.method.currentText()],
            strength=self.strength.value(),
        )
        try:
            image = layers.image_of(layer, self.axes.text().strip())
            region = (
                layers.region_in_view(layer, self.viewer) if preview else whole(image.pixels.shape)
            )
        except FewatomsError as error:
            self._on_error(error)
            return
        steps = denoising(image, settings, region, self.show_removed.isChecked())
        show = partial(
            self._show, layer.name, layers.placement(layer, region), layers.style(layer), preview
        )
        self.progress.setRange(0, 0)
        self.status.setText("Measuring the noise. The first run also compiles.")
        self.worker = GeneratorWorker(_passing_on, steps)
        self.worker.yielded.connect(self._on_progress)
        self.worker.returned.connect(show)
        self.worker.errored.connect(self._on_error)
        self.worker.aborted.connect(partial(self.status.setText, "Cancelled."))
        self.worker.finished.connect(partial(self._on_end, steps))
        self._enable()
        self.worker.start()

    def _on_progress(self, share: float) -> None:
        self.status.setText("Denoising.")
        self.progress.setRange(0, 100)
        self.progress.setValue(round(100 * share))

    def _on_cancel(self) -> None:
        self.worker.quit()
        self.cancel.setEnabled(False)

    def _on_error(self, error: Exception) -> None:
        known = isinstance(error, FewatomsError)
        self.status.setText(str(error) if known else f"It failed: {error!r}")

    def _on_end(self, steps: Generator[float, None, Result]) -> None:
        steps.close()  # which stops the tiles' threads after a cancel
        self.worker = None
        self.progress.setRange(0, 100)
        self.progress.reset()
        self._enable()

    def _show(
        self, name: str, place: dict[str, Any], style: dict[str, Any], preview: bool, result: Result
    ) -> None:
        for old in [
            layer.name for layer in self.viewer.layers if layer.metadata.get(_ROLE) in _TEMPORARY
        ]:
            self.viewer.layers.remove(old)
        roles = _TEMPORARY if preview else ("denoised", "removed noise")

        def add(values: np.ndarray, role: str, **options: Any) -> None:
            self.viewer.add_image(
                values,
                name=f"{name}: {role}",
                metadata={_ROLE: role},
                multiscale=False,
                **place,
                **options,
            )

        add(result.denoised, roles[0], **style)
        if result.removed is not None:
            noise = result.removed[..., :3] if place["rgb"] else result.removed
            limit = 3 * float(noise.std()) or 1.0
            add(noise, roles[1], contrast_limits=(-limit, limit))
        self.status.setText(result.found)


def _passing_on(steps: Generator[float, None, Result]) -> Generator[float, None, Result]:
    """A worker makes its own generator, and never closes it. This lets the widget close `steps`."""
    return (yield from steps)
