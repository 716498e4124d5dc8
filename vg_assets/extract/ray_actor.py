"""What runs on a Ray node. It travels there as code, and imports vg_assets only inside its functions,
so that a node with another version of the package, or none, can still say so.
"""

import hashlib
import os
import pickle
import socket
from pathlib import Path
from typing import Any


def package_version() -> str:
    """The release and a hash of its source, so that two checkouts of one release do not pass as equal."""
    import vg_assets

    whole = hashlib.sha256()
    for file in sorted(Path(vg_assets.__file__).parent.rglob("[!.]*.py")):
        whole.update(file.read_bytes())
    return f"{vg_assets.__version__}+{whole.hexdigest()[:8]}"


def source_fault(location: str, stamp: str) -> str:
    """Why this machine does not see a media file as the split has it, or "" if it does."""
    from vg_assets.errors import VgAssetsError
    from vg_assets.sources import files, locations

    try:
        same = files.stamp(location) == stamp
    except VgAssetsError as error:
        return f"cannot see the media: {str(error).rstrip('.')}"
    return "" if same else f"sees another size or time for {locations.redact(location)} than the driver does"


def _feature_fault(feature: Any) -> str:
    from vg_assets.errors import VgAssetsError
    from vg_assets.extract.device import local_spec

    if feature.spec.code_version != feature.description["code_version"]:
        return f"has another version of the encoder of {feature.asset}"
    try:
        weights = local_spec(feature.spec).weights
        hashes = tuple(feature.stored.store.weight_hashes(weights.files))
    except (VgAssetsError, OSError) as error:
        return f"lacks the weights of {feature.asset}: {str(error).rstrip('.')}"
    return (
        "" if hashes == feature.weight_hashes else f"has other weights for {feature.asset} in {weights.path}"
    )


class Actor:
    def node(self) -> tuple[str, str]:
        import ray

        return ray.get_runtime_context().get_node_id(), socket.gethostname()

    def fault(self, version: str, output: str, token: str, pickled_features: bytes) -> str:
        """Why this node would not write the right rows to the right place, or "" if it would."""
        try:
            own = package_version()
        except ImportError as error:
            return f"cannot import vg_assets: {error}"
        if own != version:
            return f"has vg_assets {own}, and the driver has {version}"
        if not os.access(token, os.F_OK):
            return f"cannot see the output folder {output}"
        if not os.access(token, os.W_OK):
            return f"cannot write to the output folder {output}"
        try:
            features = pickle.loads(pickled_features)
        except Exception as error:  # a user's own encoder may raise anything as it is imported
            return f"cannot import an encoder: {type(error).__name__}: {error}"
        return next(filter(None, map(_feature_fault, features)), "")

    def source_fault(self, location: str, stamp: str) -> str:
        return source_fault(location, stamp)

    def set_up(self, worker: Any, config: Any) -> None:
        self._worker = worker(config)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)
