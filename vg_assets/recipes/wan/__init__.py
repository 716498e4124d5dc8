"""Wan: its recipe, encoders and stand-in checkpoints."""
