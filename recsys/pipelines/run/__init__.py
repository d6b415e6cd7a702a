"""The steps of a run, which `train`, `refresh`, `evaluate` and `fit` put together."""
