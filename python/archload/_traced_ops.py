"""archload.ops as PyTorch custom ops, for torch.compile.

The compiler runs an import for real instead of tracing it, so importing this registers them.
"""

from .ops import plugin
from .torch import register

ops = register(plugin, "archload")
