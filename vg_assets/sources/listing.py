"""What a folder contains."""

from dataclasses import dataclass, field


@dataclass
class Listing:
    """All names are relative, and a folder's ends with a slash."""

    names: list[str] = field(default_factory=list)
    """The files that are not hidden."""

    described: dict[str, tuple[int, str] | None] = field(default_factory=dict)
    """Sizes and stamps, where listing gives them for free."""

    links: dict[str, str] = field(default_factory=dict)
    """For another name of a folder, the name that its files are listed under."""

    closed: dict[str, str] = field(default_factory=dict)
    """The subfolders that could not be listed, and why."""

    def real_name(self, name: str) -> str:
        """With a link `latest -> day9`, `latest/a.mp4` gives `day9/a.mp4`."""
        *folders, base = name.split("/")
        prefix = ""
        for folder in folders:
            prefix = self.links.get(f"{prefix}{folder}/", f"{prefix}{folder}/")
        return prefix + base
