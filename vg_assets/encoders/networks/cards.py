"""What the networks need to know of the GPU that they run on."""

import torch

from vg_assets.errors import VgAssetsError


def nvidia_capability(device: torch.device | str) -> int:
    """90 for an H100. It is 0 for a CPU, and for an AMD card, which gives numbers of its own: 9.4 for an MI300."""
    if torch.version.hip or torch.device(device).type != "cuda":
        return 0
    card = torch.cuda.get_device_properties(device)
    return 10 * card.major + card.minor


def card_name(device: str) -> str:
    return torch.cuda.get_device_name(device) if device.startswith("cuda") else "CPU"


def free_bytes(device: str) -> float:
    """The memory that new tensors can take. A CPU counts as having no limit."""
    if not device.startswith("cuda"):
        return float("inf")
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def require_supported(device: str) -> None:
    """PyTorch only warns of a card that it has no code for. The first kernel then fails, or crashes."""
    card, built_for = torch.cuda.get_device_properties(device), torch.cuda.get_arch_list()
    if torch.version.hip:
        own = card.gcnArchName.partition(":")[0]
        supported = any(name.partition(":")[0] == own or "generic" in name for name in built_for)
    else:
        own = f"sm_{nvidia_capability(device)}"
        supported = any(_runs_on(name, nvidia_capability(device)) for name in built_for)
    if built_for and not supported:
        raise VgAssetsError(
            f"{device} ({card.name}) is {own}, and PyTorch {torch.__version__} is built only for "
            f"{', '.join(built_for)}. Install a build of PyTorch for this card from pytorch.org, "
            "or name other devices under `compute: {devices: [...]}`."
        )


def _runs_on(code: str, capability: int) -> bool:
    """Machine code (sm_86) runs on later cards of its generation, and PTX (compute_86) on all later cards."""
    kind, _, number = code.partition("_")
    least = int(number.rstrip("af"))
    if number.endswith("a"):
        return capability == least
    return capability >= least and (kind == "compute" or capability // 10 == least // 10)
