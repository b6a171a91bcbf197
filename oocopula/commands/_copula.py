"""The options that name a copula, for the subcommands that take one as known."""

import argparse
from typing import Any

import oocopula as oo
from oocopula.commands._options import count

# The keys of copulas.foreign.FAMILIES, which --help could not import without numba.
FAMILY_NAMES = ("gaussian", "student", "clayton", "gumbel", "frank", "joe")


def add_copula(parser: argparse.ArgumentParser, *, required: bool = True) -> Any:
    """Returns the group of options, of which one says how strong the dependence is."""
    parser.add_argument("--alpha", type=float, required=required, help="the share that is good")
    parser.add_argument("--k", type=count, default=1, help="good picks needed (default: 1)")
    group = parser.add_argument_group("copula")
    group.add_argument(
        "--family",
        type=str.lower,
        choices=FAMILY_NAMES,
        default="gaussian",
        help="default: gaussian",
    )
    strength = group.add_mutually_exclusive_group(required=required)
    strength.add_argument("--rho", type=float, help="correlation (gaussian, student)")
    strength.add_argument("--theta", type=float, help="parameter (clayton, gumbel, frank, joe)")
    strength.add_argument("--tau", type=float, help="Kendall's correlation (any family)")
    strength.add_argument("--noise", type=float, help="noise-to-signal ratio xi (gaussian)")
    group.add_argument("--df", type=float, help="degrees of freedom (student)")
    group.add_argument("--rotation", type=int, help="0, 90, 180 or 270 (clayton, gumbel, joe)")
    return strength


def copula(arguments: argparse.Namespace) -> Any:
    from dataclasses import fields

    from oocopula.copulas.foreign import FAMILIES

    name, family = arguments.family, FAMILIES[arguments.family]
    given = {
        option: value
        for option in ("rho", "theta", "tau", "noise", "df", "rotation")
        if (value := getattr(arguments, option)) is not None
    }
    accepted = {"tau", *(field.name for field in fields(family))}
    if name == "gaussian":
        accepted.add("noise")
    if foreign := given.keys() - accepted:
        raise ValueError(f"--{foreign.pop()} does not apply to --family {name}")
    if name == "student" and "df" not in given:
        raise ValueError("--family student needs --df")
    if "noise" in given:
        return oo.Gaussian.from_noise(given["noise"])
    return family.from_tau(**given) if "tau" in given else family(**given)
