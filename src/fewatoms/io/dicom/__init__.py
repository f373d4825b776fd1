"""DICOM: single files, multi-frame files and series, written back as a derived series."""

from fewatoms.errors import require

require("pydicom", "medical")

from fewatoms.io.dicom.series import Dicom  # noqa: E402  (after the check for the extra)

__all__ = ["Dicom"]
