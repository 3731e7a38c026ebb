from gemm_tuner.inputs.layers import named_gpu
from gemm_tuner.inputs.models.model_layers import ModelLayers
from gemm_tuner.inputs.models.options import ModelOptions
from gemm_tuner.inputs.models.reader import read_model


def left_out(path, **options):
    options = ModelOptions.of(**options)
    return ModelLayers(read_model(path, options), options, named_gpu(None, None)).left_out
