"""From models to the files that ACL loads."""

from gemm_tuner.acl.export.folder import export
from gemm_tuner.acl.export.summary import ExportSummary

__all__ = ["ExportSummary", "export"]
