import _thread
import signal
from contextlib import nullcontext

import numpy as np
import pytest

from krmmpy import InputError
from krmmpy.runtime import progress
from krmmpy.samplers.chains import chain_generators, run_chains


def first_draws(seed, n_chains):
    return [rng.random() for rng in chain_generators(seed, n_chains)]


def test_streams_are_repeatable_and_distinct():
    assert first_draws(1, 3)[:2] == first_draws(1.0, 2)
    assert len({*first_draws(1, 3), *first_draws(2, 3), *first_draws(None, 3)}) == 9
    assert first_draws(np.random.RandomState(0), 2) == first_draws(np.random.RandomState(0), 2)
    with pytest.raises(InputError, match="seed"):
        chain_generators(-1, 1)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_every_step_is_taken_and_reported(n_jobs):
    taken, reported = [[], [], []], []
    with progress.shown_by(lambda label, total: nullcontext(reported.append)):
        run_chains([steps.append for steps in taken], 1000, n_jobs=n_jobs)
    assert list(map(sum, taken)) == [1000] * 3 and sum(reported) == 3000


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_error_stops_endless_chains(n_jobs, error):
    events = [_thread.interrupt_main if error is KeyboardInterrupt else lambda: 1 / 0]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with pytest.raises(error):
        run_chains([lambda k: events and events.pop()(), lambda k: 0], 10**18, n_jobs=n_jobs)
    signal.signal(signal.SIGINT, before)
