"""`impactd report`: one printable HTML file for a campaign or a period."""

import argparse
import sys
from pathlib import Path

from ..dashboard import needs_view_extra
from ..rig_argument import add_rig_argument, load_rig
from ..selection_arguments import add_selection_arguments, selection_of
from ..store.reader import reading, recover


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_rig_argument(parser)
    parser.add_argument("--out", type=Path, metavar="FILE.html", required=True)
    parser.add_argument("--title")
    add_selection_arguments(parser)


def run(args: argparse.Namespace) -> None:
    with needs_view_extra():
        from ..dashboard.report import render_report

    state_dir = load_rig(args.rig).service.state_dir
    recover(state_dir)
    with reading(state_dir) as reader:
        page = render_report(reader, selection_of(args), args.title)
    args.out.write_text(page, encoding="utf-8")
    print(f"wrote {args.out}", file=sys.stderr)
