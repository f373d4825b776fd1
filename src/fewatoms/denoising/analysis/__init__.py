"""The first pass: what a sample of an image shows about its data and its noise."""
