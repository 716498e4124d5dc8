from types import SimpleNamespace

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from vg_assets.explorer.rows import QuickRows
from vg_assets.store.published import tsv_bytes

CELLS = st.text(' \t\r\n"\\é0', max_size=5) | st.sampled_from(["NA", "null", "007", "1.0"])


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=4))
def test_every_cell_is_read_as_it_was_written(tmp_path_factory, rows):
    folder, columns = tmp_path_factory.getbasetemp(), ["id", "two\nlines"]
    (folder / "index.tsv").write_bytes(tsv_bytes(pd.DataFrame(rows, columns=columns)))
    index = QuickRows(SimpleNamespace(path=folder)).index
    assert (list(index), list(index.itertuples(index=False, name=None))) == (columns, rows)
