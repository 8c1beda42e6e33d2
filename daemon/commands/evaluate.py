"""`impactd evaluate`"""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...models.model_file import load_model
from ..evaluation import evaluate_model
from ..messages import encode
from ..model_wording import evaluation_lines
from ..plots import write_error_map
from ..progress import progress_bar
from ..wording import printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--map", type=Path, metavar="FILE.html", help="draw the errors on the area")


def run(args: Namespace) -> None:
    model = load_model(args.model)
    with progress_bar() as progress:
        result = evaluate_model(model, args.dataset, lambda share: progress("Evaluating", share))
    for reason in result.skipped:
        print(printable(f"Missed: {reason}."), file=sys.stderr)
    print(
        encode(result.figures).decode()
        if args.json
        else "\n".join(evaluation_lines(result.figures))
    )
    if args.map:
        write_error_map(args.map, model.rig, result.labels_mm, result.found_mm)
