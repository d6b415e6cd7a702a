"""Brings in the tables of the application, which the settings name under `[source]`."""
