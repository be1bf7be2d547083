"""Writing models as ONNX, and reading those files back."""
