"""The formats of photos and drawings."""
