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
from urllib.parse import quote, quote_plus

HIDDEN = "hidden"
_CREDENTIAL = re.compile(
    r"pass(wor|w)d|passphrase|passcode|secret|credential|authori[sz]|bearer|token$|apitoken"
    r"|(api|access|private|licen[sc]e|auth|subscription)key"
)
# Words of a name: anywhere in it, and at its end.
_DOUBTFUL = {"api", "auth", "cookie", "jwt", "licence", "license", "login", "session", "webhook"}
_DOUBTFUL_LAST = {
    "cert", "cookies", "creds", "dsn", "env", "environ", "headers", "key", "keys", "pass", "pat",
    "pin", "psk", "pw", "pwd", "signature", "tokens", "user", "username",
}  # fmt: skip
_CONCEALED = re.compile(rf"{HIDDEN}(:[0-9a-f]{{8}})?")
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:]+:\S+|[^\s/]+)(?=@)|(?<=\b(?i:bearer) )[^\s'\",]+")
# `name=value`, `name: value` or `--name value`, as in a command, an address or a message.
_NAME = re.compile(r"""(?<![\w-])(?:([\w-]+)["']?\s*[=:]\s*|(--[\w-]+)\s+)""")
_VALUE = re.compile(r"""'[^']+'|"[^"]+"|[^\s&,"']+""")
_WORD = re.compile(r"""[^\s&;,"'=?@/]+""")
# Long runs of letters and digits, UUIDs, and the prefixes that services give their keys.
_RANDOM = re.compile(
    r"(?<![a-z\d])(?:(?=[a-z]*\d)(?=(?:\d*[a-z]){3})[a-z\d]{16}|[a-f\d]{8}(?:-[a-f\d]{4}){3}-)"
    r"|^(?:sk|hf|gh[pos]|xox.|glpat)[-_][\w-]{8}",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
# A command's flag or an address's query may carry a secret under any name.
_OPEN_ENDED = re.compile(r"(^|\s)--?[A-Za-z]|://.*\?")
_SHORTEST = 4  # characters of a secret that is looked for in a message


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(re.sub(r"[^a-z]", "", name.lower())))


def _is_suspect(name: str) -> bool:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return is_credential(name) or bool(_DOUBTFUL & {*words} or _DOUBTFUL_LAST & {*words[-1:]})


def _is_random(word: str) -> bool:
    if re.fullmatch(r"\d{4}-[0-9a-f]{12}", word):  # the name of a calculation's folder
        return False
    return bool(_RANDOM.search(word)) or 16 <= len(word) <= 3 * len(_SWITCH.findall(word))


def _spans(text: str) -> Iterator[tuple[int, int, bool]]:
    """Where its secrets lie, and whether each is a credential."""
    yield from ((*match.span(), True) for match in _LOGIN.finditer(text))
    for match in _NAME.finditer(text):
        name, value = match[1] or match[2], _VALUE.match(text, match.end())
        if value and _is_suspect(name):
            yield *value.span(), is_credential(name)
    yield from ((*word.span(), False) for word in _WORD.finditer(text) if _is_random(word[0]))


def _without(text: str, spans: Iterable[tuple[int, int, bool]]) -> str:
    pieces, done = [], 0
    for start, end, _ in sorted(spans):
        pieces += [text[done:start], HIDDEN] * (start >= done)
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _may_be_secret(value: Any, suspect: bool) -> bool:
    """`suspect`: whether its name, or that of a mapping around it, is."""
    if isinstance(value, list | tuple):
        return any(isinstance(word, str) and _OPEN_ENDED.search(word) for word in value)
    if not isinstance(value, str):
        return suspect and type(value) is int and value > 999  # less is no PIN
    named = " " not in value and is_credential(value)
    return suspect or named or bool(_OPEN_ENDED.search(value) or any(_spans(value)))


@cache
def _digest(text: str) -> str:
    # Slow, so that the value is not found by trying many.
    code = hashlib.scrypt(text.encode(errors="replace"), salt=b"luciola", n=2**13, r=8, p=1)
    return f"{HIDDEN}:{code[:4].hex()}"


def concealed(value: Any, name: str = "", suspect: bool = False) -> Any:
    """An option called `name`, or a mapping of options. Concealing twice changes nothing more."""
    if value is None or isinstance(value, bool):
        return value
    if is_credential(name):
        return HIDDEN
    suspect = suspect or _is_suspect(name)
    if _may_be_secret(value, suspect):
        text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if _CONCEALED.fullmatch(text):
            return text
        return _digest(_without(text, (span for span in _spans(text) if span[2])))
    if isinstance(value, dict):
        return {
            _digest(key) if _is_random(str(key)) else key: concealed(item, str(key), suspect)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [concealed(item, "", suspect) for item in value]
    return value


def secrets_in(value: Any, name: str = "", suspect: bool = False) -> Iterator[str]:
    """The texts that `concealed` hides, and their parts that a message may quote alone."""
    suspect = suspect or _is_suspect(name)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [key] * _is_random(str(key))
            yield from secrets_in(item, str(key), suspect)
    elif isinstance(value, list | tuple):
        for before, item in zip(["", *value], value, strict=False):
            follows_flag = isinstance(before, str) and before.startswith("-")
            yield from secrets_in(item, "", suspect or follows_flag)
    elif _may_be_secret(value, suspect):
        text = str(value)
        parts = [text, *(text[start:end].strip("'\"") for start, end, _ in _spans(text))]
        parts += re.findall(r"(?:\s-[A-Za-z]\s*|[?&]\w+=)([^\s&]+)", text)
        yield from parts
        yield from (re.split("[: ]", part)[-1] for part in parts)  # as of `user:password`


def redacted(message: str, known: Iterable[str] = ()) -> str:
    """A calculator's words, without the `known` secrets, the environment's, and likely ones."""
    variables = [
        text
        for name, text in os.environ.items()
        if is_credential(name) or name.upper().endswith(("_KEY", "_PASS", "_PWD"))
    ]
    spellings = {
        spelt
        for text in (*known, *variables)
        if len(text) >= _SHORTEST and message
        for spelt in (text, repr(text)[1:-1], json.dumps(text)[1:-1], *_in_addresses(text))
    }
    for text in sorted(spellings, key=len, reverse=True):
        message = message.replace(text, HIDDEN)
    return _without(message, _spans(message))


def _in_addresses(text: str) -> list[str]:
    raw = text.encode(errors="replace")
    return [quote(raw), quote(raw, ""), quote_plus(raw)]
