import pytest

import bayesformula as bf


@pytest.fixture(scope="session")
def hs():
    return bf.datasets.load("holzinger_swineford")
