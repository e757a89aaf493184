"""The simple commands of a shell script, and where each begins."""

import re
from dataclasses import dataclass

_WORD = (
    r"""(?:\$\{\{.*?\}\}|\$\((?:[^()]|\([^()]*\))*+\)|`[^`]*`|'[^']*'|"(?:\\.|[^"\\])*+"|\\[^\n]|[^\s;&|()<>'"\\`])++"""
)
_TOKEN = re.compile(
    rf"[ \t]+|\\\n|#[^\n]*|(?:\d*|&)(?:>>?|<(?!<))&?[ \t]*{_WORD}|(?P<end>[\n;&|()])|(?P<word>{_WORD})|(?P<other>.)",
    re.DOTALL,
)
# What can stand before a command without changing which command it is.
_LEADING = re.compile(r"\w+=.*|if|then|elif|else|do|while|!|[{}]|time|env|cross-env|xargs|xvfb-run", re.DOTALL)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]  # without their outer quotes
    start: int


def commands_in(script: str) -> list[Command] | None:
    """None if it has more than commands, pipes and loops, such as a here-document."""
    commands, words, start = [], list[str](), 0
    for token in _TOKEN.finditer(f"{script}\n"):
        word = token["word"]
        if token["other"]:
            return None
        if token["end"] and words:
            commands.append(Command(tuple(words), start))
            words = []
        elif word and (words or not _LEADING.fullmatch(word) or re.search(r"\$\(|`", word)):
            start = start if words else token.start()
            words.append(word[1:-1] if word[0] == word[-1] and word[0] in "'\"" else word)
    return commands
