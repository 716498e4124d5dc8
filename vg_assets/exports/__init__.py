"""Exports: a published version in the format that another project's trainer reads. No encoder runs."""
