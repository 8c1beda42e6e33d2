"""`impactd init`"""

from argparse import ArgumentParser, Namespace
from importlib.resources import files
from pathlib import Path

from ...models.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", type=Path, nargs="?", default=Path("rig.toml"), metavar="RIG.toml")


def run(args: Namespace) -> None:
    try:
        with open(args.path, "xb") as file:
            file.write(files(__package__).joinpath("template.toml").read_bytes())
    except FileExistsError as error:
        raise InputError(f"{args.path} exists already, and was left as it is") from error
    print(f"Wrote {args.path}. Describe your rig in it, then run `impactd train`.")
