"""Guessing which legacy encoding a text is in. A wrong guess shows wrong letters but loses no byte."""

import codecs
import re
from functools import lru_cache

# In order of preference. All of them spell ASCII as ASCII, which search relies on.
_CANDIDATES = (
    *("cp1252", "cp1251", "cp1250", "cp932", "gb18030", "cp949", "cp950", "euc_jp", "koi8_r", "cp1253"),
    *("cp1254", "cp1255", "cp1256", "cp1257", "cp874", "iso8859_2", "cp866", "mac_roman", "cp850"),
)
_DECLARED = re.compile(rb"""(?i)(?:coding[:=]|charset[= ])[ \t]*["']?([\w.-]{3,20})""")
_SYMBOLS = "\xa0€£¥¢§©®™°±²³µ¶·×÷«»‘’‚“”„–—…•†‰´¼½¾"
# Statistics fail on a text with only a few accented letters, but those come from one language's set.
_ALPHABETS = (
    ("cp1252", ("äöüßé", "àâæçéèêëîïôœùûüÿ", "áéíñóúü¿¡ºª", "àáâãçéêíóôõúºª", "àèéìòù", "åäöæøéü")),
    ("cp1250", ("ąćęłńóśźż", "áčďéěíňóřšťúůýž", "áéíóöőúüű", "čćđšž", "ăâîşţ")),
    ("cp1254", ("çğıİöşüâ",)),
    ("cp1252", ("àáâãäåæçèéêëìíîïñòóôõöøœšßùúûüÿž¿¡ºª",)),  # such as a list of names
)
_LONG_RUN = re.compile(rb"[\x80-\xff]{5}")


def guess_legacy(head: bytes, sample: bytes) -> str:
    telling = b"\n".join(line for line in sample.split(b"\n") if not line.isascii())
    return _declared(head, telling) or _guess(telling)


def _declared(head: bytes, sample: bytes) -> str | None:
    if not (found := _DECLARED.search(head, 0, 1024)):
        return None
    try:
        codec = codecs.lookup(found[1].decode()).name
    except LookupError:
        return None
    known = codec.startswith(("iso8859", "cp125", "koi8", "euc_", "gb", "big5", "mac-"))
    return codec if (known or codec in (*_CANDIDATES, "shift_jis")) and _fits(sample, codec) else None


@lru_cache(maxsize=32)
def _guess(sample: bytes) -> str:
    candidates = [codec for codec in _CANDIDATES if _fits(sample, codec)]
    if not _LONG_RUN.search(sample):
        for codec, alphabets in _ALPHABETS:
            if codec in candidates and _is_spelt_from(sample.decode(codec), alphabets):
                return codec
    from charset_normalizer import from_bytes  # slow to import, and rarely needed

    best = from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False).best()
    if best is None:
        return "cp1252" if "cp1252" in candidates else "latin-1"
    return min(best.could_be_from_charset, key=_CANDIDATES.index)


def _fits(sample: bytes, codec: str) -> bool:
    try:
        return sample.decode(codec).encode(codec) == sample
    except UnicodeError:
        return False


def _is_spelt_from(text: str, alphabets: tuple[str, ...]) -> bool:
    used = {char for char in set(text) if not char.isascii()}
    if re.search(r"[^\W\d_][£¥³¼½¾][^\W\d_]", text):  # letters of another code page
        return False
    return any(used <= set(letters + letters.upper() + _SYMBOLS) for letters in alphabets)
