"""The file name endings that mark media."""

VIDEO = frozenset(
    {".3g2", ".3gp", ".asf", ".avi", ".dv", ".f4v", ".flv", ".gif", ".m2t", ".m2ts", ".m4v", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
USUAL_IMAGE = frozenset({".avif", ".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
"""Beside one of these, another image of the same name is the original that it was converted from."""
IMAGE = USUAL_IMAGE.union(
    {".apng", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".mpo"},
    # These are not read. They are found so that their rows can say so.
    {".arw", ".cr2", ".cr3", ".dng", ".exr", ".jxl", ".nef", ".orf", ".psd", ".raf", ".rw2", ".svg"},
)
SOUND = frozenset(
    {".aac", ".ac3", ".aif", ".aiff", ".caf", ".flac", ".m4a", ".mka", ".mp3", ".oga", ".ogg", ".opus"}
    | {".wav", ".wma"}
)
MEDIA = VIDEO | IMAGE | SOUND


def split_media_suffix(name: str) -> tuple[str, str]:
    """`a/b.MP4` gives `("a/b", ".mp4")`. Other dots belong to the name: `take.2` gives `("take.2", "")`."""
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    return (stem, suffix) if suffix in MEDIA else (name, "")
