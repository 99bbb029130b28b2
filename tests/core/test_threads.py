import threading

import pytest
import torch

from eyebundles.core.threads import map_in_threads


@pytest.fixture(autouse=True)
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def test_results_keep_their_order_when_a_later_job_ends_first():
    second_ended = threading.Event()

    def job(number):
        assert number or second_ended.wait(30)
        second_ended.set()
        return number

    assert list(map_in_threads(job, range(9), 2)) == list(range(9))


def test_workers_share_the_threads_and_give_them_back():
    def shares(_):
        return torch.get_num_threads(), *map_in_threads(lambda _: torch.get_num_threads(), range(2), 2)

    assert set(map_in_threads(shares, range(6), 2)) == {(2, 1, 1)}
    later = []
    (thread := threading.Thread(target=lambda: later.append(torch.get_num_threads()))).start()
    thread.join()
    assert (torch.get_num_threads(), later) == (4, [4])


def test_an_error_stops_the_jobs_that_have_not_started():
    started = []

    def job(number):
        started.append(number)
        return 1 / (number - 3)

    with pytest.raises(ZeroDivisionError):
        list(map_in_threads(job, range(1000), 2))
    assert max(started) <= 5
