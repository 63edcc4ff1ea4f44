"""Drives ONNX Runtime's quantizer and ai-edge-quantizer, with settings that our kernels and Ethos-U run."""
