"""Reads `window`, such as `Sat,Sun 22:00-05:00 Europe/Berlin`, and finds its present or next opening. Pure."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, time, timedelta, tzinfo

from .finish_by import zone
from .settings import PREFIX, Refusal
from .text import Data, clip

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"(?P<days>[a-z ,-]*?) ?(?P<start>\d\d?:\d\d) ?- ?(?P<end>\d\d?:\d\d)(?: (?P<zone>\S+))?")
# Openings are looked for this far ahead. One may fall wholly into the hour that a clock skips, so a week is too little.
DAYS_AHEAD = 15


def ends(window: object, now: float) -> list[Data]:
    """The window's deadline for a run that starts now. There is none without a window, or if it never closes."""
    given = "" if window is None else " ".join(str(window).split())
    if not given:
        return []
    try:
        # Word processors turn a hyphen into a dash.
        parts = _WINDOW.fullmatch(given.lower().replace("\N{EN DASH}", "-"))
        if not parts:
            raise ValueError("give days, a start, an end and a zone, as in 'Sat,Sun 22:00-05:00 Europe/Berlin'")
        place = zone(parts["zone"])
        openings = _openings(_days(parts["days"]), _time(parts["start"]), _time(parts["end"]), place, now)
        opens, closes = next(opening for opening in openings if opening[1] > now)
    except ValueError as error:
        raise Refusal(f"{PREFIX}window is {clip(given, 60)!r}: {error}.") from None
    if opens > now:
        return [{"at": now, "is_closed": True, "opens": _shown(opens, place)}]
    for later_opens, later_closes in openings:
        if later_opens > closes:
            return [
                {"at": closes, "shown": _shown(closes, place), "is_fixed": True, "opens": _shown(later_opens, place)}
            ]
        # It begins just as this one ends, as in `Sat,Sun 00:00-24:00`.
        closes = later_closes
    return []


def _openings(
    days: set[int], start: timedelta, end: timedelta, place: tzinfo | None, now: float
) -> Iterator[tuple[float, float]]:
    """A day names the start, so that `Sat 22:00-05:00` ends on Sunday."""
    if start == end or start >= timedelta(days=1):
        raise ValueError("for a whole day, write 00:00-24:00")
    end += timedelta(days=int(end < start))
    today = datetime.combine(datetime.fromtimestamp(now, place).date(), time())
    for midnight in (today + timedelta(days=ahead) for ahead in range(-1, DAYS_AHEAD)):
        opens, closes = _moment(midnight + start, place), _moment(midnight + end, place)
        if midnight.weekday() in days and opens < closes:
            yield opens, closes


def _moment(wanted: datetime, place: tzinfo | None) -> float:
    """When the clock first shows this time or a later one. Daylight saving time skips an hour, and repeats another."""
    readings = [int(wanted.replace(tzinfo=place, fold=fold).timestamp()) for fold in (0, 1)]
    minutes = range(min(readings), max(readings) + 1, 60)
    return next(at for at in minutes if datetime.fromtimestamp(at, place).replace(tzinfo=None) >= wanted)


def _days(text: str) -> set[int]:
    """Monday is 0. Without any, every day is meant."""
    days: set[int] = set()
    for part in re.sub(" ?- ?", "-", text).replace(",", " ").split() or ["mon-sun"]:
        first, _dash, last = part.partition("-")
        begin, finish = _day(first), _day(last if "-" in part else first)
        days |= {(begin + step) % 7 for step in range((finish - begin) % 7 + 1)}
    return days


def _day(word: str) -> int:
    for number, name in enumerate(DAYS):
        if len(word) >= 2 and name.startswith(word):
            return number
    raise ValueError(f"{word!r} is not a day such as Mon")


def _time(text: str) -> timedelta:
    hours, minutes = map(int, text.split(":"))
    if minutes > 59 or (hours, minutes) > (24, 0):
        raise ValueError(f"{text} is not a time of day")
    return timedelta(hours=hours, minutes=minutes)


def _shown(moment: float, place: tzinfo | None) -> str:
    return datetime.fromtimestamp(moment).astimezone(place).strftime("%a %Y-%m-%d %H:%M %Z")
