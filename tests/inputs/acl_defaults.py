"""ACL's default configs, from the compact list beside this file."""

import re
from pathlib import Path

from gemm_tuner.problem.experiment import Config, DataType, Strategy


def acl_defaults():
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("#"):
            continue
        strategy, data_type, flags, *entries = line.split()
        for entry in entries:
            block, _, counts = entry.rstrip(")").partition("(")
            for count in counts.replace("*", "0,16,128,256").split(","):
                values = map(int, [*re.findall(r"\d+", f"{block} {count}"), *flags.strip("-")])
                yield DataType(data_type), Config.from_fields(Strategy(strategy), *values)
