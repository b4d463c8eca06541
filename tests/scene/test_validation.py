"""What the readers add to pydantic: the user's order of keys, and the value as the user gave it."""

import numpy as np
import pytest

from cubicsim import SceneError
from cubicsim.base import values as v
from cubicsim.base.validation import table

ENTRY = table({"name": v.name, "size": v.one_or(v.positive, 2), "mass": v.positive}, ("name",))


def test_a_table_keeps_its_order_and_drops_none():
    entry = ENTRY({"mass": np.float32(2), "size": None, "name": "a"}, "entry")
    assert list(entry.items()) == [("mass", 2.0), ("name", "a")]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"mass": 0, "sise": None}, "entry: unknown key 'sise'. Did you mean 'size'?"),
        ({"\udc80": 1}, r"entry: unknown key '\udc80'. Choose from: name, size, mass."),
        ({"mass": 0, "name": None}, "entry: the key 'name' is missing"),
        ({"name": "a", "mass": "-1", "size": 0}, "entry.mass must be positive, not '-1'"),
        ({"name": "a", "size": 0}, "entry.size must be positive, not 0"),
        ({"name": "a", "size": np.array([1, 0])}, "entry.size[1] must be positive, not 0"),
        ({"name": "a", "size": [0] * 3}, "entry.size must be one number or a list of 2, not [0, 0, 0]"),
    ],
)
def test_the_first_error_is_reported_with_its_place(entry, message):
    with pytest.raises(SceneError) as caught:
        ENTRY(entry, "entry")
    assert str(caught.value) == message


@pytest.mark.parametrize(
    ("name", "good", "bad"), [("positive", 1, 0), ("non-negative", 0, -1), ("any", -1, np.nan)]
)
def test_named_ranges(name, good, bad):
    assert v.RANGES[name](np.array(good), "key") == good
    with pytest.raises(SceneError, match=r"^key must be"):
        v.RANGES[name](bad, "key")
