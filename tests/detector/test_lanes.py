import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentscan_models.backbone.lanes import STEP_TOKENS, cpu_batch_tokens, even_steps, in_steps


@pytest.fixture
def four_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


@given(st.lists(st.integers(1, 400)), st.integers(1, 4))
def test_steps_hold_each_chunk_once_and_stay_near_the_budget(lengths, lanes):
    steps = even_steps(lengths, lanes)
    assert [index for step in steps for index in range(step.start, step.stop)] == list(range(len(lengths)))
    assert all(0 < sum(lengths[step]) <= STEP_TOKENS + max(lengths) for step in steps)


@pytest.mark.usefixtures("four_threads")
def test_lanes_share_out_the_threads_and_leave_other_threads_their_own():
    assert in_steps(lambda step: (step.start, torch.get_num_threads()), [100] * 4) == [(0, 1), (1, 1), (2, 1), (3, 1)]
    assert in_steps(lambda step: torch.get_num_threads(), [100]) == [4]
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert later == [4]


@pytest.mark.usefixtures("four_threads")
def test_a_failure_in_a_lane_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        in_steps(lambda step: 1 / (step.start - 2), [100] * 4)


@pytest.mark.usefixtures("four_threads")
def test_a_large_model_takes_small_batches_so_that_it_is_not_taken_for_hung():
    assert [cpu_batch_tokens(weights) for weights in (10**6, 2 * 10**8, 4 * 10**9)] == [16384, 8000, STEP_TOKENS]
