"""Files, frames and source tables in; one set of rules."""
