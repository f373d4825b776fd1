"""Finding the pixels whose value says nothing about the scene."""
