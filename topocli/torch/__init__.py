"""The divergences as training losses, and saving a model's activations. Needs the extra `torch`."""

from importlib.util import find_spec

if not find_spec("torch"):
    raise ImportError("topocli.torch needs PyTorch. Install the extra topocli[torch].")

from topocli.torch.losses import rtd_loss, srtd_loss
from topocli.torch.recording import record

__all__ = ["record", "rtd_loss", "srtd_loss"]
