import pytest

from latentscan import Receipt, WaitTimeout
from latentscan.client.waiting import Waiting
from latentscan.errors import Throttled, Unavailable

RECEIPT = Receipt("default", "a", "hash")


class Refusing:
    def __init__(self, error):
        self._error = error

    def by_receipts(self, receipts, wait_seconds=0):
        raise self._error


def test_a_rate_limit_on_the_first_look_is_waited_out_and_an_unreachable_server_is_not():
    assert Waiting(Refusing(Throttled("At the limit.")), [RECEIPT], None).look() == ([], False)
    with pytest.raises(WaitTimeout, match="At the limit"):
        Waiting(Refusing(Throttled("At the limit.")), [RECEIPT], 0).look()
    with pytest.raises(Unavailable):
        Waiting(Refusing(Unavailable("No such host.")), [RECEIPT], None).look()


@pytest.mark.parametrize(("waited", "listens"), [(0, 0.25), (2, 2), (500, 10)])
def test_with_no_notice_a_waiter_looks_again_after_as_long_as_it_has_waited(monkeypatch, waited, listens):
    with monkeypatch.context() as patch:
        patch.setattr("time.monotonic", lambda: 1000)
        waiting = Waiting(None, [RECEIPT], None)
        patch.setattr("time.monotonic", lambda: 1000 + waited)
        assert waiting.seconds_to_listen() == listens
