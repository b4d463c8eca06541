import pytest

import cubicsim as cs


@pytest.mark.parametrize("color", ["Dark Orange", "#FF8C00", (1, 140 / 255, 0)])
def test_a_color_is_a_name_a_code_or_three_numbers(color):
    scene = cs.Scene()
    scene.add_rigid("block", box={}, position=(0, 0, 1), color=color)
    scene.add_collider("floor", plane={}, color=color)
    description = scene._describe()
    assert description.bodies[0].color == description.planes[0].color == pytest.approx((1, 140 / 255, 0))


@pytest.mark.parametrize(
    ("color", "said"), [("tael", "Did you mean 'teal'"), ("#12345", "#rrggbb"), ((255, 0, 0), "from 0 to 1")]
)
def test_a_bad_color_is_explained(color, said):
    with pytest.raises(cs.SceneError, match=said):
        cs.Scene().add_rigid("block", box={}, color=color)
