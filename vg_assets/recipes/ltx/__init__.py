"""LTX-2, 2.3 and 2.5: video with sound."""
