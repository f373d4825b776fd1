"""Each module draws pictures for the docs."""
