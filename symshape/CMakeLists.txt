symprim_add_objects(symshape *.c)
