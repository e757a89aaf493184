"""Overdue builds and lanes, as people are shown them."""

import pytest

from mergebot.planning.ci.experience import Experience, JobRecord
from mergebot.planning.delays import Run, overdue
from mergebot.planning.scheduler import Place, Standing
from mergebot.planning.scheduler.places import lanes, with_shared_jobs

USUAL = Experience({"unit": JobRecord(480, 1), "lint": JobRecord(10, 1)})
LINE = [
    Place(1, Standing.BUILDING, batch=(2,)),
    Place(2, Standing.BUILDING, batch=(1,)),
    Place(3, Standing.BUILDING, behind=(1, 2)),
    Place(4, Standing.BUILDING),
    Place(5, Standing.SUSPECT),
]


@pytest.mark.parametrize(
    ("builds", "job", "seconds", "held"),
    [
        ([(1, 2)], "unit", 600, {}),
        ([(1, 2)], "unit", 601, {2: (1, 2, 3)}),
        ([(4,)], "lint", 70, {}),  # a brief job gets a minute
        ([(4,)], "lint", 71, {4: (4,)}),
        ([(4,), (1, 2, 3), (1, 2)], "unit", 900, {2: (1, 2, 3), 4: (4,)}),  # that of #3 says nothing new
        ([(1, 2, 3)], "unit", 900, {3: (3,)}),
        ([()], "unit", 900, {None: (5,)}),
        ([(9,)], "unit", 900, {}),  # an early build
    ],
)
def test_an_overdue_build_holds_up(builds, job, seconds, held):
    delays = overdue([Run("c0ffee", changes, (job,), 0) for changes in builds], LINE, USUAL, seconds)
    assert [(delay.number, delay.holds) for delay in delays] == list(held.items())


def test_lanes_follow_shared_jobs_though_nothing_is_built_on_anything():
    jobs = {1: ["a"], 2: ["b"], 3: ["c"], 4: ["a", "b"], 5: ["c"], 6: []}
    places = [*(Place(number, Standing.BASE_FAILS) for number in jobs), Place(7, Standing.FAR_BACK)]
    found = lanes(with_shared_jobs(places, jobs))
    assert [[place.number for place in lane] for lane in found] == [[1, 2, 4], [3, 5], [6]]
