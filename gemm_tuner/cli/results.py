import sys

from gemm_tuner.cli import options


def command(sources: options.SourcesArgument, verbose: options.VerboseOption = False) -> None:
    """Print one CSV row for each experiment. Times are in microseconds."""
    from gemm_tuner.files.csv_output import write_csv
    from gemm_tuner.results.listing import results

    write_csv(results(sources), sys.stdout)
