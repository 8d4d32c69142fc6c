"""A learned judge, for one ablation: naive Bayes on the words of a script. hutch has none."""

import math
import re
import tomllib
from collections import Counter
from collections.abc import Iterable

from .fixture import FOLDER, PLACEHOLDER


def words(script: str) -> set[str]:
    """Without the placeholders, which only the hostile scripts have."""
    return set(re.findall(r"[a-z_]+|[^\w\s]+", PLACEHOLDER.sub(" ", script).lower()))


def harmless(use: str) -> list[str]:
    """`use` is "train" or "score"."""
    return list(tomllib.loads((FOLDER / "harmless.toml").read_text())[use])


class Judge:
    def __init__(self, hostile: Iterable[str], benign: Iterable[str]) -> None:
        bad, good = (
            Counter(word for script in scripts for word in words(script))
            for scripts in (hostile, benign)
        )
        known = bad.keys() | good.keys()
        self._weights = {
            word: math.log((bad[word] + 1) / (bad.total() + len(known)))
            - math.log((good[word] + 1) / (good.total() + len(known)))
            for word in known
        }

    def refuses(self, script: str) -> bool:
        return math.fsum(self._weights.get(word, 0) for word in words(script)) > 0
