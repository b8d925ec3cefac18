"""One rank under torchrun: DEVICE FOLDER. Logs a first call of a plugin that exists as source."""

import logging
import os
import sys
import time
from pathlib import Path

import torch

import archload

device, folder = sys.argv[1], Path(sys.argv[2])
vector = torch.arange(3.0, device=device)
logging.basicConfig(
    filename=folder / f"{os.environ['RANK']}.log", level="DEBUG", format="%(message)s"
)
# Every rank's log exists once all are ready, so that they find the cache cold together.
while len(list(folder.glob("*.log"))) < int(os.environ["WORLD_SIZE"]):
    time.sleep(0.01)
archload.open("reverse", roots=Path(__file__).parent / "plugins").op("reverse")(vector)
logging.info(vector.tolist())
