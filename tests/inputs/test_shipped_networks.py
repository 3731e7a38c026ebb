"""The shipped operations come from the model reader. Here their layers come from the papers."""

from collections import Counter
from math import prod
from pathlib import Path

import pytest

from gemm_tuner.inputs.layers import Inputs, named_gpu, read_layers
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.inputs.shipped import shipped_networks
from gemm_tuner.problem.experiment import DataType


def counted(network, data_type, matmul=False):
    counts = Counter()
    for layer in read_layers(network, data_type, matmul=matmul):
        counts[layer.shape] += layer.count
    return counts


def resnet50(winograd):
    """He et al., table 1, with each stage's stride on its first 3×3 convolution."""
    gemms = [(112 * 112, 64, 7 * 7 * 3, 1), (1, 1000, 2048, 1)]
    size, channels = 56, 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            out = size // 2 if block == 0 and width > 64 else size
            gemms += [(size * size, width, channels, 1), (out * out, 4 * width, width, 1)]
            if winograd and out == size:
                gemms.append((((out + 3) // 4) ** 2, width, width, 36))
            else:
                gemms.append((out * out, width, 9 * width, 1))
            if block == 0:
                gemms.append((out * out, 4 * width, channels, 1))
            size, channels = out, 4 * width
    return Counter(gemms)


@pytest.mark.parametrize("data_type", DataType)
def test_resnet50_has_the_layers_of_its_paper(data_type):
    assert counted("resnet50", data_type) == resnet50(winograd=data_type is DataType.F32)


def test_resnet50_has_its_known_number_of_multiplications():
    total = sum(m * n * k * count for (m, n, k, _), count in counted("resnet50", "f16").items())
    assert round(total / 1e9, 2) == 4.09


def test_bert_base_has_the_layers_of_its_paper():
    block = [(128, 768, 768, 1)] * 4 + [(128, 3072, 768, 1), (128, 768, 3072, 1)]
    assert counted("bert_base", "f32") == Counter(block * 12)
    attention = [(128, 128, 768 // 12, 12), (128, 768 // 12, 128, 12)]
    assert counted("bert_base", "f32", matmul=True) == Counter((block + attention) * 12)


def test_attention_is_named_with_the_option_that_adds_it(run_cli):
    without, added = run_cli("shapes", "bert_base"), run_cli("shapes", "bert_base", "--matmul")
    assert "--matmul" in without.stderr and "128,128,64,12  128,64,128,12" in without.stderr
    assert "\n128,128,64,12," not in without.stdout and "\n128,128,64,12," in added.stdout
    assert "left out" not in added.stderr


@pytest.mark.parametrize("data_type", DataType)
def test_every_network_reads_in_every_type(data_type):
    assert len(shipped_networks()) >= 10
    for name in shipped_networks():
        for layer in read_layers(name, data_type):
            assert (layer.network, layer.data_type) == (name, data_type)
            assert layer.name
            assert layer.shape.b == 1 or data_type is DataType.F32  # only Winograd has batches


@pytest.mark.parametrize("name", shipped_networks())
def test_shipped_list_is_what_its_network_gives(name):
    listed = Path(__file__).parents[2] / "shapes" / f"{name}.csv"
    assert read_layers(listed) == read_layers(name, matmul=True)


def test_shipped_network_follows_the_gpu_and_fast_math():
    first = [read_layers("mobilenet_v2", target=name)[0].shape for name in ("g610", "g72")]
    assert first == [(12544, 16, 32, 1), (12544, 32, 27, 1)]
    fast = read_layers("resnet50", "f16", fast_math=True)
    assert [x.shape for x in fast] == [x.shape for x in read_layers("resnet50")]


def reach(network, target, **options):
    (found,) = Inputs(network, ModelOptions.of(**options)).reach(named_gpu(target, None))
    return found


def test_reach_is_the_share_of_the_multiply_adds_that_acl_runs():
    work = {shape: prod(shape) * count for shape, count in resnet50(winograd=True).items()}
    share = sum(x for (m, _, k, _), x in work.items() if m <= 64 or k % 4) / sum(work.values())
    assert reach("resnet50", "g720").reached == pytest.approx((share, share)) and share < 1 / 3
    assert reach("resnet50", "g720", data_type="qasymm8").reached == (1, 1)
    assert str(reach("mobilenet_v1", None)) == (
        "mobilenet_v1: on a GPU like the g610, a tuning file reaches 95% of the multiply-adds; "
        "the rest goes to depthwise convolutions (3%), direct convolutions (2%)"
    )


def test_shapes_and_tune_say_the_same_of_the_reach(run_cli, tmp_path):
    (listed := tmp_path / "list.csv").write_text("m,n,k,count\n8,8,8,16\n128,8,8,3")
    (table := tmp_path / "table.csv").write_text(
        "m,n,k,strategy,m0,n0,k0,h0,ir,tr,img,gemm_us\n8,8,8,reshaped_rhs_only,2,4,4,1,1,1,0,9"
    )
    line = "list.csv: on a g720, a tuning file reaches 25% of the multiply-adds; the rest goes to"
    assert line in run_cli("shapes", listed, "--target", "g720").stderr
    tuned = run_cli("tune", "-g", listed, "--replay", table, "--target", "g720", cwd=tmp_path)
    assert line in tuned.stderr
