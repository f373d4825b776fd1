"""The stages for colour filter mosaics."""
