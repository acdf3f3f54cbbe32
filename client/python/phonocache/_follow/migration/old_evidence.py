"""A function's evidence as release 0.2.0 would have noted it, to hold it against an entry of the ledger.

An entry's "firm" is a digest of the code and plain data. Its "doubts" are the states of all else under which records
were stored, by label. In that release a spot check settled any change of those; now it settles only some.
"""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ... import _native
from ..evidence import Evidence, digest
from ..trace import tensor_use
from ..walk import models
from ..walk.libraries import decisive
from ..walk.wrappers import KEPT

Entry = dict[str, Any]

_PADDING, _LIMITS = "the padding of ", "the truncation or padding of "
_UNKNOWN_THEN = "the dtypes and shapes in ", _LIMITS, "torch.compile", "torch's precision", "torch's float32"
_LARGEST_HASHED = 1 << 20


def _plain_name(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


@functools.cache
def _distributions(folder: str) -> dict[str, str]:
    """Each one's folder of metadata, whose name has its version. importlib.metadata takes a second to list them."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return {
        _plain_name(name.partition("-")[0]): name for name in sorted(names) if name.endswith(".dist-info")
    }


def _requirements(metadata: Path) -> Iterable[str]:
    if metadata.is_file():
        with metadata.open(errors="replace") as lines:
            for line in iter(lines.readline, "\n"):
                if not line:
                    break
                if (found := re.match(r"Requires-Dist: *([\w.-]+)", line)) and "extra" not in line:
                    yield _plain_name(found[1])


@functools.cache
def _versions(top: str) -> dict[str, str]:
    """Of the library with this top-level name, and of those that it requires. It is not imported."""
    module = sys.modules.get(top)
    spec = None if module else importlib.util.find_spec(top)
    origin = vars(module).get("__file__") if module else spec and spec.origin
    if not origin or not os.path.isfile(origin):
        return {}
    file, stat = Path(origin), os.stat(origin)
    folder = file.parents[1] if file.stem == "__init__" else file.parent
    known = _distributions(str(folder))
    contents = _native.digest(file.read_bytes()).hex()[:8] if stat.st_size < _LARGEST_HASHED else stat.st_size
    # Where a distribution has another name than its module, the time of installation stands in.
    versions = {top: f"{known.get(_plain_name(top), stat.st_mtime_ns)} {contents}"}
    pending = [_plain_name(top)] if _plain_name(top) in known else []
    for name in pending:
        for required in _requirements(folder / known[name] / "METADATA"):
            if required in known and required not in pending:
                pending.append(required)
                versions[f"{required}, which {top} uses,"] = known[required]
    return versions


def _libraries(evidence: Evidence) -> tuple[dict[str, str], set[str]]:
    """The texts by label, and the labels whose change a spot check may settle: numeric foundations and plumbing."""
    exact = {_plain_name(name) for name in decisive(evidence.libraries)}
    texts, numeric = {}, set()
    for top in sorted(evidence.libraries):
        for name, text in _versions(top).items():
            texts[f"the library {name}"] = text
            if _plain_name(name.partition(",")[0]) not in exact:
                numeric.add(f"the library {name}")
    return texts, numeric


def drawn_tensors(evidence: Evidence) -> set[str]:
    return {label for label, place in evidence.parameters.items() if tensor_use.is_drawn(place)}


class OldEvidence:
    def __init__(self, evidence: Evidence) -> None:
        """`evidence` is of a walk that does not narrow."""
        self.evidence, self.items_hash = evidence, evidence.items_hash()
        texts, numeric = _libraries(evidence)
        seen = {**evidence.foundation, **evidence.facts}
        self.now = {
            label: text for label, text in seen.items() if not label.startswith(_UNKNOWN_THEN)
        } | texts
        numeric |= {label for label in evidence.foundation if not label.startswith(models.WEIGHTS)}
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
        drawn = {*entry.get("loose", ()), *drawn_tensors(self.evidence)} & self.evidence.tensors.keys()
        return {
            label for label in drawn if all(k.get(label) != self.now[label] for k in entry.get("doubts", ()))
        }

    def fit(self, entry: Entry) -> bool:
        """Whether a spot check can settle all that differs. An entry without "firm" knows nothing, or of staleness."""
        if entry.get("firm") is None:
            return bool(entry.get("unchecked"))
        is_same = entry["firm"] == self.items_hash and not entry.get("foreign")
        # Release 0.2.0 did not look into a large `lru_cache`.
        is_same &= not any(label.startswith(KEPT) and label.endswith("()") for label in self.now)
        return is_same and not self.changed(entry) & self.exact - self.redrawn(entry)

    def of_items(self) -> tuple[str, str]:
        """An item's note has only these two digests."""
        pairs = sorted(self.now.items())
        return digest([self.items_hash, [pair for pair in pairs if pair[0].startswith(KEPT)]]), digest(pairs)


def state_digest(evidence: Evidence) -> str:
    """As 0.2.0 made it for a config, unless the object has state that it left out, and that is not the usual."""
    seen = {**evidence.foundation, **evidence.facts}
    known = {
        label: text for label, text in seen.items() if label.startswith((models.WEIGHTS, "the training"))
    }
    usual = "", "0", digest([None, None, False])
    more = {
        label: text
        for label, text in evidence.facts.items()
        if text not in usual and (label.startswith(_LIMITS) or not label.startswith(_UNKNOWN_THEN))
    }
    return digest([evidence.items_hash(), sorted({**known, **more}.items())])
