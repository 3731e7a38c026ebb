"""From an ONNX or TFLite model to the GEMMs that ACL asks its heuristic about."""
