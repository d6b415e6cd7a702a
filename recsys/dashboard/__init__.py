"""The one-page report and the Superset bundle."""
