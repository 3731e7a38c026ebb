from gemm_tuner.acl.targets import Gpu
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.acl.versions import AclVersion
from gemm_tuner.inputs.layers import read_layers


def chosen_configs(path, target, layers, device=None, raw=False, acl_version=None):
    """What the file makes ACL run for each layer; None where ACL decides. `raw` is unclamped."""
    file, layers, version = TuningFile(path), read_layers(layers), AclVersion.parse(acl_version)
    gpu = Gpu(file.target_named(target, version), version, device)
    return file.leaves(layers, gpu) if raw else [x.config for x in file.decisions(layers, gpu)]
