import csv
import io

from hypothesis import given
from hypothesis import strategies as st

from pictier.pipeline.runtime.csv_text import csv_text, unescape_cell


@given(st.lists(st.text("=+-@'\",;\t\r\n<é1a", max_size=6), min_size=2, max_size=2))
def test_text_never_starts_a_formula_and_reads_back_whole(cells):
    _, row = csv.reader(io.StringIO(csv_text(["a", "b"], [cells]), newline=""))
    assert not any(cell.startswith(tuple("=+-@\t\r")) for cell in row)
    assert [unescape_cell(cell) for cell in row] == cells


def test_numbers_stay_numbers():
    assert csv_text(["a", "b", "c"], [[-0.5, None, float("nan")]]) == "a,b,c\n-0.5,,\n"
