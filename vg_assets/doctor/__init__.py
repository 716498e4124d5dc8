"""Tries a dataset's encoders and output folder on this machine, with no media and without Dagster."""
