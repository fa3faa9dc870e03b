"""Reads a time in `finish_by`, which needs the controller's time zone. Anything else is the module's to read."""

from __future__ import annotations

import re
import zoneinfo
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from .settings import PREFIX, Refusal
from .text import Data, clip

_MOMENT = re.compile(
    r"(?:(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)[t ])?"
    r"(?P<hour>\d\d?)(?=:| ?[ap]m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?)?"
    r"(?: ?(?P<half>[ap])m\b)? ?(?P<zone>[a-z+-]\S*)?"
)
_OFFSET = re.compile(r"(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?")
# A time of day that was this recent has passed. A job that starts late must not take it for tomorrow's.
RECENT = timedelta(hours=6)


def read(finish_by: object, now: float) -> Data:
    """The keys for a host's job. A time without a zone is the controller's local time."""
    given = "" if finish_by is None else " ".join(str(finish_by).split())
    moment = _MOMENT.fullmatch(given.lower())
    if not moment:
        return {"finish_in": given, "ends": []}
    try:
        end = _occurrence(moment, now)
        shown = datetime.fromtimestamp(end).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")
    except (ValueError, OverflowError, OSError) as error:
        raise Refusal(f"{PREFIX}finish_by is {clip(given, 60)!r}: {error}.") from None
    return {"ends": [{"at": end, "shown": shown, "is_fixed": True}]}


def _occurrence(moment: re.Match[str], now: float) -> float:
    clock = time(_hour(moment), int(moment["minute"] or 0), int(moment["second"] or 0), tzinfo=zone(moment["zone"]))
    if moment["year"]:
        return datetime.combine(date(*map(int, moment.group("year", "month", "day"))), clock).timestamp()
    today = datetime.fromtimestamp(now, clock.tzinfo).date()
    occurrences = (datetime.combine(today + timedelta(days), clock).timestamp() for days in (-1, 0, 1))
    return next(occurrence for occurrence in occurrences if occurrence >= now - RECENT.total_seconds())


def _hour(moment: re.Match[str]) -> int:
    hour = int(moment["hour"])
    if not moment["half"]:
        return hour
    if not 1 <= hour <= 12:
        raise ValueError("am and pm go with the hours 1 to 12")
    return hour % 12 + (12 if moment["half"] == "p" else 0)


def zone(name: str | None) -> tzinfo | None:
    """`name` is in lower case. None stands for the controller's."""
    if not name:
        return None
    if name in ("z", "utc", "gmt"):
        return timezone.utc
    if offset := _OFFSET.fullmatch(name):
        sign = -1 if offset["sign"] == "-" else 1
        return timezone(sign * timedelta(hours=int(offset["hours"]), minutes=int(offset["minutes"] or 0)))
    for known in zoneinfo.available_timezones():
        if known.lower() == name:
            return zoneinfo.ZoneInfo(known)
    raise ValueError("the controller does not know that time zone")
