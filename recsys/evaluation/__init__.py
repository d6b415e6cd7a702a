"""Judges lists on held-out ratings: hold-outs, metrics, tuning and the gate."""
