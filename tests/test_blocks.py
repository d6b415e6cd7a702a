import threading
import time

import pyarrow as pa
import pytest

from recsys.compute.blocks import map_blocks, threads
from recsys.compute.cancellation import stop_if_cancelled


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr("recsys.compute.blocks.cpu_count", lambda: 4)


def test_results_come_in_order_from_no_more_threads_than_asked():
    found = list(map_blocks(lambda n: (n, threading.get_ident()), range(100), most_threads=2))
    assert [n for n, _ in found] == list(range(100))
    assert len({thread for _, thread in found}) <= 2


def test_a_long_block_ends_early_once_nobody_waits_for_it():
    started, steps = threading.Event(), []

    def work(block):
        if block == "fails":
            started.wait()
            raise KeyboardInterrupt
        for step in range(1000):
            started.set()
            stop_if_cancelled()
            steps.append(step)
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        list(map_blocks(work, ["fails", "long"]))
    assert len(steps) < 1000


def test_arrow_keeps_to_the_limit_and_gets_its_own_count_back():
    before = pa.cpu_count()
    with threads(1):
        assert pa.cpu_count() == 1
    assert pa.cpu_count() == before
