# Precise math for every GPU family and the CPU. It overrides nothing of gpu/variant.cuh.
archload_add_variant(common_ops sm100 MATH precise CPU ON
  ARCHITECTURES ${common_ops_architectures} LIBRARIES common_ops_cpu)
