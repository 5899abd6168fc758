import random

import pytest

from spanbench_analyzer.stats.intervals import savings_interval
from spanbench_core.statistics import median_variance
from support.simulation import WORLDS, coverage, experiment


@pytest.mark.parametrize("world", WORLDS)
def test_the_interval_covers_the_true_saving(world):
    assert coverage(0.6, world, 2000) >= 0.90


def test_a_real_saving_is_still_found():
    rng = random.Random(1)
    assert sum(savings_interval(experiment(rng, 0.5, "runs vary"))[0] > 0 for _ in range(500)) >= 350


def test_one_scenario_rests_on_its_runs_alone():
    # The quartiles give a deviation of 2 / 0.9944, the median's is that times sqrt(pi/2 / 5), and t is 2.776.
    assert savings_interval([([98, 99, 100, 101, 102], [50] * 5)]) == pytest.approx(
        (48.411, 51.540), abs=1e-3
    )
    assert savings_interval([([100], [50])]) is None
    assert savings_interval([([0, 0], [5, 5])]) is None


def test_one_stray_run_adds_no_noise():
    assert median_variance([10, 10, 10, 10, 500]) == median_variance([30]) == 0
    assert 4 * median_variance([10, 20]) ** 0.5 == pytest.approx(30.07, abs=0.01)


def test_one_stray_run_does_not_blow_up_the_interval():
    assert savings_interval([([20] * 5, [10, 10, 10, 10, 410]), ([20] * 5, [10] * 5)]) == (50, 50)
