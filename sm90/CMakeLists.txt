# Hopper alone, with fast math and no CPU code.
archload_add_variant(common_ops sm90 MATH fast CPU OFF INCLUDE_DIRECTORIES .)
