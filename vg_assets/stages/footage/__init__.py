"""The stages that turn raw footage into rows: `cuts`, `scores` and `captioner`. Each is off unless the config asks."""
