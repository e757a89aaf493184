"""Where each part of a queue's picture goes. The base is a line down the left, and each lane runs into it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from mergebot.planning.scheduler import Place
from mergebot.planning.scheduler.places import lanes
from mergebot.web.dashboard.boards import Change

MOST_LANES = 8
"""Lanes in the picture of a queue. The list beneath it has them all."""
MOST_IN_A_LANE = 8
"""Changes in one lane of that picture. The list beneath it has them all."""
WIDTH, HEIGHT = 212, 70  # of one change
_LEFT, _TOP, _ACROSS, _DOWN = 56, 26, 248, 108


@dataclass(frozen=True)
class Card:
    change: Change
    x: int
    y: int


@dataclass(frozen=True)
class Lane:
    y: int
    cards: list[Card]
    overlaps: list[str]  # SVG paths, each from a change to one that it is tested on top of
    batches: list[tuple[int, int]]  # the x and width of each run of changes that land together
    hidden: int


@dataclass(frozen=True)
class Picture:
    lanes: list[Lane]
    lane_count: int
    hidden: int  # queued changes that are not drawn
    width: int
    height: int


def draw(changes: Sequence[Change]) -> Picture:
    by_number = {change.number: change for change in changes}
    found = lanes([one.place for one in changes if one.place])
    drawn = [_lane(places, by_number, _TOP + row * _DOWN) for row, places in enumerate(found[:MOST_LANES])]
    widths = (lane.cards[-1].x + WIDTH + (110 if lane.hidden else 12) for lane in drawn)
    hidden = sum(change.queued for change in changes) - sum(len(lane.cards) for lane in drawn)
    return Picture(drawn, len(found), hidden, max(widths, default=0), len(drawn) * _DOWN + 4)


def _lane(places: Sequence[Place], changes: dict[int, Change], y: int) -> Lane:
    shown = places[:MOST_IN_A_LANE]
    xs = {place.number: _LEFT + column * _ACROSS for column, place in enumerate(shown)}
    cards = [Card(changes[number], x, y) for number, x in xs.items()]
    overlaps = [_arrow(xs[later], xs[earlier], y) for later, earlier in _direct_overlaps(shown)]
    return Lane(y, cards, overlaps, list(_batches(shown, xs)), len(places) - len(shown))


def _direct_overlaps(places: Sequence[Place]) -> Iterator[tuple[int, int]]:
    """With C on top of B and B on top of A, an arrow from C to A would say nothing new."""
    numbers = {place.number for place in places}
    behind = {place.number: numbers.intersection(place.behind) for place in places}
    for number, ahead in behind.items():
        implied = {further for one in ahead for further in behind[one]}
        yield from ((number, one) for one in sorted(ahead - implied))


def _arrow(start: int, end: int, y: int) -> str:
    if start - end == _ACROSS:
        return f"M{start} {y + HEIGHT // 2}H{end + WIDTH + 2}"
    bottom = y + HEIGHT
    return f"M{start + 40} {bottom}v8q0 8-8 8H{end + WIDTH - 32}q-8 0-8-8v-6"


def _batches(places: Sequence[Place], xs: dict[int, int]) -> Iterator[tuple[int, int]]:
    for members, run in groupby(places, key=lambda place: {place.number, *place.batch}):
        if len(members) > 1:
            spots = [xs[place.number] for place in run]
            yield spots[0] - 7, spots[-1] - spots[0] + WIDTH + 14
