"""What `init` does about raw footage: files that are long, or have no captions."""

from vg_assets.errors import Reason, VgAssetsError
from vg_assets.footage.settings import BUILT_IN_SCORES
from vg_assets.media.requests import Probe
from vg_assets.pipeline.survey.proposal import Proposal

CAPTIONER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
LONG_SECONDS, LONG_WITHOUT_CAPTIONS = 30.0, 15.0
"""A caption was written for its whole clip, so a captioned file must be longer before it is divided."""


def is_long(proposal: Proposal, clips: list[Probe]) -> bool:
    """Whether most of the sampled picture is in long files."""
    least = LONG_WITHOUT_CAPTIONS if proposal.lacks_captions else LONG_SECONDS
    seconds = [clip.video_seconds for clip in clips if not clip.is_still]
    return 2 * sum(each for each in seconds if each >= least) > sum(seconds)


def cut_long_files(proposal: Proposal) -> None:
    if not is_long(proposal, proposal.clips()):
        return
    wanted = {"clips": "shots", "crop_bars": True, "scores": list(BUILT_IN_SCORES)}
    try:
        proposal.dataset(**wanted)
    except VgAssetsError:  # the recipe takes no picture, or whole files
        return
    proposal.settings |= wanted
    proposal.notes.append(
        "The files are long, so `clips: shots` divides each shot into rows, and `crop_bars` removes black bars. "
        "The `scores` drop nothing until you add a filter, such as "
        "`filter: \"motion > 0.002 and brightness > 0.03 and near_duplicate = ''\"`."
    )


def add_captioner(proposal: Proposal) -> None:
    """Where no clip has a caption, or raw footage has only some."""
    has_gaps = "clips" in proposal.settings and any(
        (sample.table.rows["reason"] == Reason.NO_CAPTION).any() for sample in proposal.samples()
    )
    if (proposal.lacks_captions or has_gaps) and proposal.dataset().media_kind != "sound":
        proposal.settings["captioner"] = {"model": CAPTIONER}
        proposal.notes.append(
            "`captioner` writes the missing captions from each row's frames. Its model is small (a 1 GB download) "
            "and takes about 15 s a row on a CPU. For better captions, name a larger model or a server's `url`."
        )
