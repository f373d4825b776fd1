"""Formats that hold bare arrays."""
