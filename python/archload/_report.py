"""Reports, as plain data that can be pickled."""

from __future__ import annotations

from types import SimpleNamespace


class Candidate(SimpleNamespace):
    """A file that might serve a device, and the verdict on it."""

    path: str
    variant: str
    """Its folder, such as "sm90"; empty outside a variant folder."""
    tier: str
    verdict: str
    detail: str
    ops: list[str]
    """The ops whose calls reach it. A later candidate with the same op gets declined calls."""


class Report:
    """Every candidate in search order, and the one chosen. `str` gives the text to show."""

    def __init__(
        self, chosen: Candidate | None, candidates: list[Candidate], text: str, json: str
    ) -> None:
        self.chosen = chosen
        self.candidates = candidates
        self._text = text
        self._json = json

    def json(self) -> str:
        """What `archload explain --json` prints."""
        return self._json

    def __repr__(self) -> str:
        return self._text
