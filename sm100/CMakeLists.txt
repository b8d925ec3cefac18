# Precise math for every GPU family and the CPU.
archload_add_variant(common_ops sm100 MATH precise CPU ON
  SOURCES "${common_ops_cpu_code}" INCLUDE_DIRECTORIES .)
