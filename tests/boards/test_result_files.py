import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gemm_tuner.acl.result_files import read_result_groups, result_file_name, write_result_file
from gemm_tuner.acl.result_json import parse_result
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Shape, Variant
from gemm_tuner.problem.measurement import Setup, Status, Timing

SAMPLES = Path(__file__).parent / "acl_results"
FILES = sorted(SAMPLES.glob("*/*"))
TWO_KERNELS = (
    SAMPLES / "cpu/reshaped_128_64_256_1_4_4_4_1_3_1_1_1_0_f32.mlgo_benchmark"
).read_text()


def test_every_sample_reads_as_its_name_and_its_json_say():
    groups = read_result_groups(SAMPLES)
    assert [(len(group.observations), group.notes) for group in groups] == [(4, ()), (26, ())]
    for path, observation in zip(FILES, (o for g in groups for o in g.observations), strict=True):
        [test] = json.loads(path.read_text())["tests"].values()
        assert result_file_name(observation.experiment, "mlgo_benchmark") == path.name
        assert not observation.checked
        assert (observation.status is Status.OK) == bool(test["measurements"])
        assert (observation.status is Status.UNSUPPORTED) == (not any(test.values()))
        assert (observation.status is Status.BUILD_FAILED) == ("clCreateKernel" in str(test))


def test_two_kernels_are_summed():
    observation = parse_result(TWO_KERNELS).observation
    assert [launch.lws for launch in observation.launches] == [(1, 2, 1), (8, 1, 1)]
    assert observation.time_us == pytest.approx(9.6 + 118.3)


def test_a_recorded_search_counts_only_its_last_launch():
    text = (SAMPLES.parent / "more_results/one_iteration.json").read_text()
    [test] = json.loads(text)["tests"].values()
    by_order = {
        int(key.split("#")[1]): 1e3 * v["raw"][0] for key, v in test["measurements"].items()
    }
    observation = parse_result(text).observation
    assert observation.time_us == pytest.approx(by_order[8] + by_order[max(by_order)])
    assert observation.launches[1].untuned_us == pytest.approx(by_order[9])


def test_strings_that_acl_did_not_escape_are_read():
    text = TWO_KERNELS.replace("{opencl=1}", r"""{'extra_cxx_flags': '-DX="\d"'}""")
    assert parse_result(text).observation.status is Status.OK
    failed = text.replace('"errors" : []', '"errors" : ["no "gemm.cl" in C:\\x\t; "]')
    assert parse_result(failed).observation.reason == 'no "gemm.cl" in C:\\x\t'


def test_reformatted_json_and_a_crlf_shapes_file_make_no_difference():
    expected = parse_result(TWO_KERNELS)
    assert parse_result(json.dumps(json.loads(TWO_KERNELS), indent=1, sort_keys=True)) == expected
    assert parse_result(TWO_KERNELS.replace("256,1,", "256,1\r,")) == expected


def test_times_of_zero_never_count():
    observation = parse_result(TWO_KERNELS.replace("0.1184,0.0602", "0.0000,-1.0")).observation
    assert observation.launches[1].samples_us == (118.3, 118.3)
    all_zero = TWO_KERNELS.replace("0.1184,0.0602,0.1183,0.1183", "0.0000")
    assert parse_result(all_zero).observation.status is Status.RUN_FAILED


def test_damaged_files_are_named_and_left_out_whatever_the_extension(tmp_path):
    files = {
        "whole": TWO_KERNELS,
        "cut.json": TWO_KERNELS[:-40],
        "native_1_2_3_1_4_4_4_f32.txt": "",
        "header.json": TWO_KERNELS.replace("128,64,256,1", "M,N,K,B"),
        "one_kernel.json": re.sub(r',"OpenCLTimer/gemm_reshape.*?}', "", TWO_KERNELS),
        "README.md": "Results from Tuesday",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    [group] = read_result_groups(tmp_path)
    assert [observation.experiment.shape for observation in group.observations] == [
        Shape(128, 64, 256)
    ]
    named = {name for name in files for note in group.notes if name in note.split(":")[0]}
    assert named == set(files) - {"whole", "README.md"}
    (tmp_path / "whole").unlink()
    with pytest.raises(InputError, match=r"cut\.json"):
        read_result_groups(tmp_path)


def test_our_files_have_arms_form_and_read_back_as_ours(tmp_path):
    setup, timing = Setup("opencl", Device('Mali "G610"'), "digest"), Timing()
    observations = read_result_groups(SAMPLES / "h100")[0].observations
    layer = replace(observations[0].experiment, variant=Variant(bias=True, out_width=1))
    observations.append(replace(observations[0], experiment=layer, checked=True))
    for observation in observations:
        write_result_file(tmp_path, observation, setup, timing, "mlgo_benchmark")
    [group] = read_result_groups(tmp_path)
    assert (group.setup, set(group.observations)) == (setup, set(observations))
    for path in (SAMPLES / "h100").iterdir():
        [(title, theirs)] = json.loads(path.read_text())["tests"].items()
        ours = json.loads((tmp_path / path.name).read_text())["tests"][title]
        assert ours["measurements"] == theirs["measurements"]
        assert bool(ours["errors"]) == bool(theirs["errors"])


PIECES = st.sampled_from([*'"\\[]{},:-0 \n\0é', "1e999", "nan", "9" * 30, "null", "[" * 3000])


@settings(derandomize=True, deadline=None, max_examples=1000)
@given(
    st.sampled_from(FILES),
    st.lists(st.tuples(st.integers(0, 800), st.integers(0, 9), PIECES), min_size=1, max_size=3),
)
def test_mangled_results_are_refused_or_sane(path, edits):
    text = path.read_text()
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    with suppress(InputError):
        observation = parse_result(text).observation
        assert (observation.status is Status.OK) == (0 < observation.time_us < float("inf"))


def test_the_stand_in_writes_what_the_real_programs_wrote(programs, tmp_path):
    def without_times(text):
        return re.sub(r"\d+\.\d{4}| LWS\[.*?\]|(?<=CommandLine).*?(?=CL_DEVICE)", "", text)

    for path in FILES:
        real = path.read_text()
        program, *arguments = json.loads(real)["CommandLine"].split()
        if "clCreateKernel" in real or ("_1_f32" in path.name and "rhs_only" in path.name):
            continue  # these devices lacked what the stand-in's has
        programs.set(
            version=json.loads(real)["CL_DEVICE_VERSION"], faults=", launch" * ("-54;" in real)
        )
        output = tmp_path / "result"
        command = [programs.folder / Path(program).name, *arguments, f"--json-file={output}"]
        assert subprocess.run(command, capture_output=True).returncode == ("-54;" in real)
        assert without_times(output.read_text()) == without_times(real)
