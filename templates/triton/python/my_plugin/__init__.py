"""The ops of my_plugin, as in `my_plugin.ops.swish(x, beta=1.5)`."""

import os

import archload

# An editable install spreads the package over two folders.
roots: list[str] = [os.path.join(folder, "lib", "archload") for folder in __path__]

# Nothing is read or loaded until an op is first used.
ops: archload.Plugin = archload.open("my_plugin", roots=roots)
