"""File formats: each is a `Document` that yields images and writes them back."""

from fewatoms.io.opening import (
    OpenDocument,
    check_targets,
    open_document,
    write_document,
    write_image,
)

__all__ = ["OpenDocument", "check_targets", "open_document", "write_document", "write_image"]
