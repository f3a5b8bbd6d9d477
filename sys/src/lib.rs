//! Raw access to the CUDA driver and to Cloud TPU device nodes.
