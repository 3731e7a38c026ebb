"""The shipped files come from the model reader. Here their layers come from the papers."""

from collections import Counter

import pytest

from gemm_tuner.inputs.layers import read_layers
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
    assert not added.stderr


@pytest.mark.parametrize("data_type", DataType)
def test_every_network_reads_in_every_type(data_type):
    assert len(shipped_networks()) >= 10
    for name in shipped_networks():
        for layer in read_layers(name, data_type):
            assert (layer.network, layer.data_type) == (name, data_type)
            assert layer.name
            assert layer.shape.b == 1 or data_type is DataType.F32  # only Winograd has batches
