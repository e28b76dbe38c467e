"""What may be a secret among a target's options, and how it is kept out of what gets published.

A credential is known by its name. It is no physics, and becomes `hidden`. What only may be one
could be physics too, so it becomes `hidden:` and a digest, which still tells two values apart.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

HIDDEN = "hidden"
_CREDENTIAL = re.compile(
    r"passw(or)?d|passphrase|secret|credential|authori[sz]|bearer|token$"
    r"|(api|access|private|licen[sc]e|auth|subscription)key"
)
_DOUBTFUL = {
    "auth", "cert", "cookie", "cookies", "creds", "dsn", "header", "headers", "jwt", "key", "keys",
    "licence", "license", "login", "pass", "pat", "pin", "pw", "pwd", "session", "sig", "signature",
    "token", "tokens", "user", "username", "webhook",
}  # fmt: skip
_CONCEALED = re.compile(rf"{HIDDEN}(:[0-9a-f]{{8}})?")
_LOGIN = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=\b(?i:bearer) )[^\s'\",]+")
# `name=value`, `name: value` or `--name value`, as in a command, an address or a message.
_NAME = re.compile(r"""(?<![\w-])(?:([\w-]+)["']?\s*[=:]\s*|(--[\w-]+)\s+)["']?""")
_VALUE = re.compile(r"""[^\s&;,"']+""")
_WORD = re.compile(r"""[^\s&;,"'=?@]+""")
# Long runs of letters and digits, UUIDs, and the prefixes that services give their keys.
_RANDOM = re.compile(
    r"(?<![a-z\d])(?:(?=[a-z]*\d)(?=(?:\d*[a-z]){3})[a-z\d]{16}"
    r"|[a-f\d]{8}(?:-[a-f\d]{4}){3}-|(?:sk|gh[pos]|xox.|glpat)[-_]\w{4})",
    re.IGNORECASE,
)
_SHORTEST = 4  # characters of a secret that is looked for in a message


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(re.sub(r"[^a-z]", "", name.lower())))


def _is_suspect(name: str) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return is_credential(name) or not _DOUBTFUL.isdisjoint(map(str.lower, words))


@cache
def _digest(text: str) -> str:
    if _CONCEALED.fullmatch(text):
        return text
    # Slow, so that the value is not found by trying many.
    code = hashlib.scrypt(text.encode(errors="replace"), salt=b"luciola", n=2**14, r=8, p=1)
    return f"{HIDDEN}:{code[:4].hex()}"


def _spans(text: str) -> list[tuple[int, int, bool]]:
    """Where its secrets lie, in order and apart, and whether each is a credential."""
    found = [(*match.span(), True) for match in _LOGIN.finditer(text)]
    for match in _NAME.finditer(text):
        name, value = match[1] or match[2], _VALUE.match(text, match.end())
        if value and _is_suspect(name):
            found.append((*value.span(), is_credential(name)))
    found += [(*word.span(), False) for word in _WORD.finditer(text) if _RANDOM.search(word[0])]
    spans: list[tuple[int, int, bool]] = []
    for start, end, sure in sorted(found):
        if spans and start < spans[-1][1]:
            start, last, before = spans.pop()
            end, sure = max(end, last), sure or before
        spans.append((start, end, sure))
    return spans


def _without_secrets(text: str, digests: bool) -> str:
    pieces, done = [], 0
    for start, end, sure in _spans(text):
        pieces += [text[done:start], _digest(text[start:end]) if digests and not sure else HIDDEN]
        done = end
    rest = "".join([*pieces, text[done:]])
    # Taking one out may join the parts of another.
    return rest if rest == text else _without_secrets(rest, digests)


def _is_odd(value: Any) -> bool:
    """A word that no method is called, or a list of arguments with a flag for a secret."""
    if isinstance(value, list | tuple):
        return any(isinstance(word, str) and _is_suspect(word) for word in value[:-1])
    is_word = isinstance(value, str) and " " not in value and HIDDEN not in value
    return is_word and (is_credential(value) or bool(re.search(r"[A-Za-z]{24}", value)))


def concealed(value: Any, name: str = "") -> Any:
    """An option called `name`, or a mapping of options. Concealing twice changes nothing more."""
    if value is None or isinstance(value, bool):
        return value
    if is_credential(name):
        return HIDDEN
    if isinstance(value, dict):
        value = {key: concealed(item, key) for key, item in value.items()}
    elif isinstance(value, list | tuple) and not _is_odd(value):
        value = [concealed(item) for item in value]
    elif isinstance(value, str):
        value = _without_secrets(value, digests=True)
    if _is_suspect(name) or _is_odd(value):
        return _digest(value if isinstance(value, str) else json.dumps(value, sort_keys=True))
    return value


def secrets_in(value: Any, name: str = "", within: bool = False) -> Iterator[str]:
    """The texts that `concealed` hides."""
    within = within or _is_suspect(name) or _is_odd(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, key, within)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, "", within)
    elif value is not None and not isinstance(value, bool):
        text = str(value)
        parts = [text[start:end] for start, end, _ in _spans(text)] + [text] * within
        yield from parts
        yield from (re.split("[: ]", part)[-1] for part in parts)  # as of `user:password`


def redacted(message: str, known: Iterable[str] = ()) -> str:
    """A calculator's words, without the `known` secrets, the environment's, and likely ones."""
    variables = [
        text
        for name, text in os.environ.items()
        if is_credential(name) or name.upper().endswith(("_KEY", "_PASS", "_PWD"))
    ]
    for text in sorted({*known, *variables}, key=len, reverse=True):
        if len(text) >= _SHORTEST:
            message = message.replace(text, HIDDEN)
    return _without_secrets(message, digests=False)
