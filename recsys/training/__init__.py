"""Fits a run, and stores it as bytes. Nothing here knows SQL."""
