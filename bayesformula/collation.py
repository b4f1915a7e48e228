"""English alphabetical order, the same on every machine."""

import unicodedata

# Spaces and punctuation sort before digits, and digits before letters, in this order.
_SYMBOLS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"


def english_key(text: str) -> tuple[tuple[int, ...], str, str]:
    """Sort key that looks at letters first, then accents, then case (lower first).

    Examples
    --------
    >>> sorted(["Treatment", "école", "control", "10", "_x", "2"], key=english_key)
    ['_x', '10', '2', 'control', 'école', 'Treatment']
    """
    decomposed = unicodedata.normalize("NFD", text)
    folded = decomposed.casefold()
    letters = tuple(
        _SYMBOLS.index(character) - len(_SYMBOLS) if character in _SYMBOLS else ord(character)
        for character in folded
        if not unicodedata.combining(character)
    )
    return letters, folded, decomposed.swapcase()
