"""What one pass over a video finds: shots, bars, scores and near-duplicates. Also the captioners."""
