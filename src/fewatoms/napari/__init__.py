"""The napari plugin: one widget that denoises an image layer."""
