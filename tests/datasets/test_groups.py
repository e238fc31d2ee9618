import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from cel_edge.datasets.groups import connect


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=30))
def test_components_are_scipys(links):
    left, right = np.array(links, np.int64).reshape(-1, 2).T
    graph = np.zeros((20, 20))
    graph[left, right] = 1
    parts = connected_components(graph, directed=False)[1].tolist()
    assert connect(20, left, right).tolist() == [parts.index(part) for part in parts]
