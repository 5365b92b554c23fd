"""Tables that pdfLaTeX compiles, each within a page."""

import string
import unicodedata
from collections.abc import Sequence

from pictier.pipeline.report.text import Best, Table
from pictier.pipeline.runtime.console import printable

PREAMBLE = r"% Needs \usepackage{booktabs,graphicx}"
ROWS_A_PAGE = 30

_SPELLINGS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's closing \\, LaTeX would read these two as its options.
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "ß": r"\ss{}",
    **{
        letter: rf"\{name}{{}}"
        for letter, name in zip("øØæÆłŁ", ("o", "O", "ae", "AE", "l", "L"), strict=True)
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def latex_table(table: Table, caption: str, notes: Sequence[str]) -> str:
    """One that is too long continues in further floats, and one that is too wide shrinks."""
    header, *rows = (" & ".join(map(_cell, line)) + r" \\" for line in (table.header, *table.rows))
    alignment = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = []
    for start in range(0, len(rows), ROWS_A_PAGE):
        is_last = start + ROWS_A_PAGE >= len(rows)
        lines += [
            r"\begin{table*}",
            r"\centering\small",
            rf"\caption{{{latex(caption)}{', continued' if start else ''}.}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows[start : start + ROWS_A_PAGE],
            r"\bottomrule",
            r"\end{tabular}}",
            *(
                [rf"\par\smallskip{{\raggedright\footnotesize {latex(' '.join(notes))}\par}}"]
                if is_last
                else []
            ),
            r"\end{table*}",
        ]
    return "\n".join(lines) + "\n"


def latex(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", printable(text))))


def _cell(text: str) -> str:
    return rf"\textbf{{\boldmath {latex(text)}}}" if isinstance(text, Best) else latex(text)


def _character(character: str) -> str:
    """pdfLaTeX stops at one that its fonts lack, so those go by their number."""
    if character in _SPELLINGS or character.isascii():
        return _SPELLINGS.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0] in string.ascii_letters and parts[1:] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"(U+{ord(character):04X})"
