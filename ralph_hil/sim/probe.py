"""The virtual board as a pyOCD debug probe."""

from pyocd.probe.debug_probe import DebugProbe


class VirtualProbe(DebugProbe):  # type: ignore[misc]
    @classmethod
    def get_all_connected_probes(cls, unique_id: str | None = None, is_explicit: bool = False) -> list["VirtualProbe"]:
        return []

    @classmethod
    def get_probe_with_id(cls, unique_id: str, is_explicit: bool = False) -> "VirtualProbe | None":
        return None
