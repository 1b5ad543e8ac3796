"""Tells whether two spellings name the same unit. Nothing is ever converted."""

import collections
import re

ALIASES = {
    "k": ("kelvin", "kelvins", "degk", "deg_k", "degrees_k"),
    "degc": ("c", "°c", "celsius", "deg_c", "degree_c", "degrees_c", "degree_celsius", "degrees_celsius"),
    "h": ("hr", "hour", "hours"),
    "s": ("sec", "second", "seconds"),
    "d": ("day", "days"),
    "m": ("metre", "metres", "meter", "meters"),
    "mm": ("millimetre", "millimetres", "millimeter", "millimeters"),
    "km": ("kilometre", "kilometres", "kilometer", "kilometers"),
    "hpa": ("mb", "mbar", "millibar", "millibars"),
    "pa": ("pascal", "pascals"),
    "%": ("percent",),
}
SYMBOLS = {alias: symbol for symbol, aliases in ALIASES.items() for alias in aliases}
FACTOR = re.compile(r"(/?)\s*([a-z_°%]+)(?:\*\*|\^)?(-?\d+)?|(\d[\d.]*(?:e-?\d+)?)")
METRES = {"m": 1.0, "km": 1000.0}


def symbol(units: str) -> str:
    return SYMBOLS.get(units.strip().lower(), units.strip().lower())


def _powers(units: str) -> dict[str, int]:
    powers = collections.Counter[str]()
    for slash, name, power, number in FACTOR.findall(units.lower().replace(" per ", "/")):
        if name or number not in ("0", "1"):  # "1" and "(0 - 1)" both mean a share
            powers[symbol(name or number)] += int(power or 1) * (-1 if slash else 1)
    # A kilogram of water on a square metre is a millimetre deep.
    if (powers["kg"], powers["m"]) == (1, -2):
        powers.update(kg=-1, m=2, mm=1)
    return {name: power for name, power in powers.items() if power}


def same_units(one: str, other: str) -> bool:
    return one == other or _powers(one) == _powers(other)
