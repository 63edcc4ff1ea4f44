"""Finds and changes names in the firmware's C, which starts each file-scope declaration in column 0."""

import re
from collections.abc import Mapping

_TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|->|\S""", re.DOTALL)
_ATTRIBUTE = r"(?:__attribute__\(\([^\n]*?\)\)\s+)"
_DECLARED = rf"(?:{_ATTRIBUTE}|[\w *\n])*?\b(?!__attribute__)(\w+) *[(\[=;]"
_PRIVATE = (
    re.compile(rf"^(?:\w+ |{_ATTRIBUTE})*?(?:static|typedef) {_DECLARED}", re.MULTILINE),
    re.compile(r"^typedef [^;{(]*\(\*(\w+)\)", re.MULTILINE),
    re.compile(r"^(?:(?:typedef|static) .*)?\} (\w+)", re.MULTILINE),
    re.compile(r"^(?:typedef |static )?(?:struct|union|enum) (\w+) \{", re.MULTILINE),
)
_ENUM = re.compile(r"^(?:typedef )?enum\b[^{;(]*\{([^}]*)\}", re.MULTILINE)
_TYPE_WORD = re.compile(r"void|bool|char|short|int|long|float|double|\w+_t|td_status")
EXTERNAL = re.compile(
    rf"^(?P<extern>extern )?(?=[A-Za-z_])(?![^(=;]*\b(?:static|typedef)\b)(?:{_ATTRIBUTE}|[\w *])*?"
    r"[ *](?P<name>td_\w+)(?P<after>\(|(?:\[\w*\])*(?: =|;))",
    re.MULTILINE,
)
"""The declaration or definition of a function or object that other files can see."""


def words(text: str) -> set[str]:
    """Those in strings too, since assembly names functions there."""
    return set(re.findall(r"\w+", without_comments(text)))


def words_in_strings(text: str) -> set[str]:
    return words(" ".join(token for token in _TOKEN.findall(text) if token[0] == '"'))


def without_comments(text: str) -> str:
    return _TOKEN.sub(lambda token: " " if token[0].startswith(("/*", "//")) else token[0], text)


def private_names(text: str) -> set[str]:
    """The static functions and objects, types, tags and enumerators at file scope."""
    text = without_comments(text)
    names = {name for pattern in _PRIVATE for name in pattern.findall(text) if not _TYPE_WORD.fullmatch(name)}
    for body in _ENUM.findall(text):
        names.update(re.findall(r"(?:^|,)\s*(\w+)", body))
    return names


def macros(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"^ *# *define (\w+)", text, re.MULTILINE)))


def renamed(text: str, names: Mapping[str, str]) -> str:
    """Members of structures keep their names, since a header may have declared them."""
    tokens = [token for token in _TOKEN.finditer(text) if not token[0].startswith(("/*", "//"))]
    spelled = ["", "", *(token[0] for token in tokens), ""]
    pieces: list[str] = []
    in_structure, done = [False], 0
    for index, token in enumerate(tokens):
        earlier, before, word, after = spelled[index : index + 4]
        if word == "{":
            in_structure.append(bool({earlier, before} & {"struct", "union"}))
        elif word == "}" and len(in_structure) > 1:
            in_structure.pop()
        elif word in names and before not in (".", "->"):
            is_function_pointer = (earlier, before) == ("(", "*")
            is_declarator = is_function_pointer or (after in (";", ",", "[", ":") and before != "(")
            if not (in_structure[-1] and is_declarator):
                pieces += text[done : token.start()], names[word]
                done = token.end()
    return "".join(pieces) + text[done:]
