"""The flags of MJCF's <option>."""

from typing import Any


def is_off(mujoco: Any, model: Any, *flags: str) -> bool:
    """Whether the file disables any of these."""
    bits = (getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}").value for flag in flags)
    return any(model.opt.disableflags & bit for bit in bits)
