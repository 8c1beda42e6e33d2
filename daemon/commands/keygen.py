"""`impactd keygen`: makes a CURVE key pair."""

import argparse
import os
from pathlib import Path

from zmq.auth.certs import create_certificates

from ...models.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", type=Path, help="writes NAME.key (public) and NAME.key_secret")


def run(args: argparse.Namespace) -> None:
    name: Path = args.name
    for suffix in (".key", ".key_secret"):
        if Path(f"{name}{suffix}").exists():
            raise InputError(f"{name}{suffix}: exists already; remove it or choose another name")
    name.parent.mkdir(parents=True, exist_ok=True)
    os.umask(0o077)
    public, secret = create_certificates(name.parent, name.name)
    os.chmod(public, 0o644)
    print(f"public key: {public}\nsecret key: {secret}")
