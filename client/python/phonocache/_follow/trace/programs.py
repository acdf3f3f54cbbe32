"""The programs and files that a command names."""

import os
import re
import sys
from collections.abc import Iterable, Iterator

from ... import _native
from .tracing import FILE, PROGRAM, find_program

# Any word after one of these may be another program.
_LAUNCHERS = re.compile(
    r"(ba|da|z|k)?sh|env|nice|ionice|nohup|timeout|time|xargs|stdbuf|taskset|flock|setsid"
)
_SYSTEM_LAUNCHERS = re.compile(rf"(/usr)?/bin/({_LAUNCHERS.pattern})")
_SHELL_SCRIPT = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b")
_WORD = re.compile(r"""[^\s=|&;()<>`'"{}]+""")


class Command:
    def __init__(self, folder: str, search_path: str | None) -> None:
        """`search_path` is None for this process's own PATH, by which a later check finds a program again."""
        self.folder, self.search_path = folder, search_path
        self.scripts: set[str] = set()

    def inputs(self, program: str, arguments: list[str]) -> Iterator[str]:
        yield from self.of_program(program)
        words = dict.fromkeys([*arguments, *(word for text in arguments for word in _WORD.findall(text))])
        yield from self.of_words(words, bool(_LAUNCHERS.fullmatch(os.path.basename(program))))

    def find(self, word: str) -> str | None:
        return (
            os.path.join(self.folder, word) if os.sep in word else find_program(word, path=self.search_path)
        )

    def of_program(self, word: str) -> Iterator[str]:
        path = self.find(word)
        # This Python counts by its version, and a shell by what it is told to do.
        if path and (_SYSTEM_LAUNCHERS.fullmatch(path) or _is_this_python(path)):
            return
        if os.sep not in word and self.search_path is None:
            yield PROGRAM + word
        elif path:
            yield FILE + path
        yield from self.of_script(path) if path else ()

    def of_words(self, words: Iterable[str], may_be_programs: bool) -> Iterator[str]:
        for word in words:
            if os.path.isfile(path := os.path.join(self.folder, word)):
                yield from self.of_program(path if os.sep in path else os.path.join(os.curdir, path))
            if may_be_programs and os.sep not in word and self.find(word):
                yield from self.of_program(word)

    def of_script(self, path: str) -> Iterator[str]:
        """What a shell script names, also beside itself as in `$(dirname "$0")/real`."""
        if path in self.scripts or not os.path.isfile(path):
            return
        self.scripts.add(path)
        text = _native.start_of_file(os.fsencode(path))
        if _SHELL_SCRIPT.match(text) or path.endswith(".sh"):
            words = dict.fromkeys(_WORD.findall(re.sub(r"(?m)^\s*#.*|\0", "", os.fsdecode(text))))
            folder = os.path.dirname(os.path.realpath(path))
            beside = [f"{folder}/{word.partition(os.sep)[2]}" for word in words if word[0] in "$/"]
            yield from self.of_words([*words, *beside], True)


def _is_this_python(path: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(sys.executable)
