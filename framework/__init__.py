"""What stands between a call and the chip: torch_npu, GE, TorchAir and ONNX."""
