"""The XLA form knows a table by its name."""

import gc
from collections import defaultdict

import cubicsim.run.adjoint  # noqa: F401
from cubicsim.kernel.tables import Table


def test_no_two_of_the_engines_tables_share_a_name():
    layouts = defaultdict(set)
    for table in (each for each in gc.get_objects() if type(each) is Table):
        if table.place.layout.space in ("world", "bodies", "nodes", "pairs"):
            layouts[table.place.layout.name].add(table.place.layout)
    assert len(layouts) > 100
    assert [name for name, own in layouts.items() if len(own) > 1] == []
