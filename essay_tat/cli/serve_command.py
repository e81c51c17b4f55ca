"""The handler of `tat serve`."""

from argparse import Namespace

from data_tat.extras import require_extra
from essay_tat.process_setup import import_model_libraries
lazy from essay_tat.checkpoints.loading import load
lazy from essay_tat.cli.console import print_status
lazy from essay_tat.server.startup import serve_api
lazy from pipeline_tat import EssayScoringPipeline


def run_serve(arguments: Namespace) -> int:
    """Run `tat serve` until it is interrupted."""
    for module in ("fastapi", "uvicorn"):
        require_extra(module, extra="serve")

    def load_scorer() -> EssayScoringPipeline:
        import_model_libraries()
        scorer = load(arguments.model, arguments.precision, arguments.expected_length, arguments.device)
        if warning := (scorer.model.config.verdict or {}).get("warning"):
            print_status(warning)
        return scorer

    serve_api(load_scorer, arguments.host, arguments.port, arguments.queue_size, arguments.queue_mb)
    return 0
