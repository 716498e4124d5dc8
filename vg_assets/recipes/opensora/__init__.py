"""Early Open-Sora: its recipe, text encoder and stand-in checkpoint."""
