symprim_add_objects(lower *.c)
