# Precise math for every GPU family and the CPU.
archload_add_variant(common_ops sm100 MATH precise CPU ON INCLUDE_DIRECTORIES .
  ARCHITECTURES ${common_ops_architectures} LIBRARIES common_ops_cpu)
