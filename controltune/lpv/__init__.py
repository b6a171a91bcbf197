"""Plant models from experiments: local linear models, and how they vary (thesis chapter 4)."""

from controltune.identification.excitation import multisine
from controltune.identification.identify import identify
from controltune.identification.local_model import LocalModel
from controltune.identification.state_model import IdentifiedModel
from controltune.identification.transfer_model import TransferModel
from controltune.lpv.learner import ActiveLearner
from controltune.lpv.model import LPVModel, fit, load

__all__ = [
    "ActiveLearner",
    "IdentifiedModel",
    "LPVModel",
    "LocalModel",
    "TransferModel",
    "fit",
    "identify",
    "load",
    "multisine",
]
