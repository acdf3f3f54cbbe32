"""Holds a function against an entry. Its "firm" is a digest of the code and plain data, and its "doubts" are the
states of all else under which records were stored. A spot check settled any change of those; now only some."""

from typing import Any

from .. import models, tensor_use
from ..evidence import Evidence, digest
from ..wrappers import KEPT
from .libraries import released_doubts

Entry = dict[str, Any]

_PADDING, _LIMITS = "the padding of ", "the truncation or padding of "
_UNKNOWN_THEN = "the dtypes and shapes in ", _LIMITS, "torch.compile", "torch's precision", "torch's float32"


def drawn_tensors(evidence: Evidence) -> set[str]:
    return {label for label, place in evidence.parameters.items() if tensor_use.is_drawn(place)}


class Doubts:
    def __init__(self, evidence: Evidence) -> None:
        """`evidence` is of a walk that does not narrow."""
        self.evidence, self.firm = evidence, evidence.of_items
        texts, numeric = released_doubts(evidence)
        seen = {**evidence.doubts, **evidence.facts}
        self.now = {
            label: text for label, text in seen.items() if not label.startswith(_UNKNOWN_THEN)
        } | texts
        numeric |= {label for label in evidence.doubts if not label.startswith(models.WEIGHTS)}
        for label, tokenizer in evidence.tokenizers:
            if hasattr(tokenizer, "to_str"):
                self.now[_PADDING + label] = digest(tokenizer.to_str().partition('"added_tokens"')[0])
                numeric |= set() if _LIMITS + label in evidence.facts else {_PADDING + label}
        self.exact = self.now.keys() - numeric

    def changed(self, entry: Entry) -> set[str]:
        return {
            label
            for known in entry.get("doubts", ())
            for label, text in known.items()
            if self.now.get(label, text) != text
        }

    def redrawn(self, entry: Entry) -> set[str]:
        """The tensors that each load draws anew. One that has ever had its present value is none."""
        loose = {*entry.get("loose", ()), *drawn_tensors(self.evidence)} & self.evidence.tensors.keys()
        return {
            label for label in loose if all(k.get(label) != self.now[label] for k in entry.get("doubts", ()))
        }

    def fit(self, entry: Entry) -> bool:
        """Whether a spot check can settle all that differs. An entry without "firm" knows nothing, or of staleness."""
        if entry.get("firm") is None:
            return bool(entry.get("unchecked"))
        is_same = entry["firm"] == self.firm and not entry.get("foreign")
        # Release 0.2.0 did not look into a large `lru_cache`.
        is_same &= not any(label.startswith(KEPT) and label.endswith("()") for label in self.now)
        return is_same and not self.changed(entry) & self.exact - self.redrawn(entry)

    def of_items(self) -> tuple[str, str]:
        """An item's note has only these two digests."""
        pairs = sorted(self.now.items())
        return digest([self.firm, [pair for pair in pairs if pair[0].startswith(KEPT)]]), digest(pairs)


def state_digest(evidence: Evidence) -> str:
    """As 0.2.0 made it for a config, unless the object has state that it left out, and that is not the usual."""
    seen = {**evidence.doubts, **evidence.facts}
    known = {
        label: text for label, text in seen.items() if label.startswith((models.WEIGHTS, "the training"))
    }
    usual = "", "0", digest([None, None, False])
    more = {
        label: text
        for label, text in evidence.facts.items()
        if text not in usual and (label.startswith(_LIMITS) or not label.startswith(_UNKNOWN_THEN))
    }
    return digest([evidence.of_items, sorted({**known, **more}.items())])
