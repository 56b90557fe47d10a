import pytest

from tests import interface


@pytest.fixture(scope="module")
def current():
    return interface.promises(interface.current())


def test_nothing_leaves_the_public_interface(current):
    assert sorted(interface.pinned() - current) == []


def test_whatever_joins_the_public_interface_is_pinned(current):
    assert sorted(current - interface.pinned()) == [], "if these are meant to be public, run `make generated`"
