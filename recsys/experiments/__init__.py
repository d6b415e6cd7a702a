"""Deals users to the variants of an experiment, and says how each does. No SQL, and no models."""
