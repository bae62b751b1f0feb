target_sources(symprim_prim_objects PRIVATE disabled.c)
