/* Stands in for libnvidia-ptxjitcompiler.so.1. The simulated driver only looks for this symbol. */
__attribute__((visibility("default"))) const char accel_sim_ptx_compiler = 0;
