import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cubicsim.mesh.topology import components


@pytest.mark.parametrize("links", [0, 50, 150, 600])
def test_components_are_scipys(links):
    first, second = np.random.default_rng(links).integers(200, size=(2, links))
    graph = coo_array((np.ones(links), (first, second)), (200, 200))
    assert np.array_equal(components(200, first, second), connected_components(graph, directed=False)[1])
