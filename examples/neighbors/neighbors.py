from pathlib import Path

import archload

ops = archload.open("neighbors", roots=Path(__file__).parent.parent)  # built on first use
