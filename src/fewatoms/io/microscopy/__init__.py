"""Electron microscopy's MRC, and the files of Nikon's, Zeiss's and Leica's microscopes."""
