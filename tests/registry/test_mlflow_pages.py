import pytest

from evidence.errors import ServiceError
from registry.sources.mlflow.client import LARGEST_PAGE, read_pages


class Page(list):
    def __init__(self, entries, token):
        super().__init__(entries)
        self.token = token


def test_a_page_that_comes_twice_counts_once():
    pages = iter([Page([1, 2], "a"), Page([1, 2], "a"), Page([], "b"), Page([3, 4], "c"), Page([4, 5], "")])
    assert read_pages(lambda size, token: next(pages), int, 2) == [1, 2, 3, 4, 5]


def test_a_server_stuck_on_its_first_page_hides_nothing():
    assert read_pages(lambda size, token: Page(range(5)[:size], "again"), int, 2) == [0, 1, 2, 3, 4]


def test_a_list_that_cannot_be_completed_is_an_error():
    with pytest.raises(ServiceError, match="keeps repeating a page"):
        read_pages(lambda size, token: Page(range(LARGEST_PAGE + 1)[:size], "again"), int, 2)
