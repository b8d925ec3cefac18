"""The bridge to PyTorch, imported once one of its tensors has turned up.

The rule is that PyTorch sees every call that has its tensors. While nothing watches, the native
call does all that takes: it runs the op and tells autograd what was written. Any other call goes

    routes -> custom_ops (torch.ops.NAMESPACE) -> calls -> gradients -> kernels (the host's)
"""

import torch

from .._errors import UnusableError

_OLDEST = "2.11"

if torch.__version__ < _OLDEST + ".0a0":
    raise UnusableError(
        f"archload needs PyTorch {_OLDEST} or later, and this is {torch.__version__}. Upgrade it."
    )
