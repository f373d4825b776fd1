"""Speckle: recognising that of radar, and measuring that of ultrasound."""
