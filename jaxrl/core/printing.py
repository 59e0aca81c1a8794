"""Text for an output that may not be UTF-8."""

import codecs
import sys

ERRORS = "jaxrl-stand-ins"  # the name of an error handler for any codec
_STAND_INS = {"≥": ">=", "≤": "<=", "×": "x", "−": "-", "γ": "gamma", "ε": "epsilon", "ρ": "rho", "β": "beta"}


def printable(text: str) -> str:
    """`text` with a stand-in for each symbol that `print` could not write."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, ERRORS).decode(encoding)


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    symbol = error.object[error.start]
    return _STAND_INS.get(symbol, ascii(symbol)[1:-1]), error.start + 1


codecs.register_error(ERRORS, _stand_in)
