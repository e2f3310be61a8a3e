# The ONNX Runtime custom-op library.
