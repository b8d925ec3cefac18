# The benchmarks of the host.
