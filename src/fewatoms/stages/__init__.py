"""Stages: each wraps another, and deals with one thing that a method cannot."""
