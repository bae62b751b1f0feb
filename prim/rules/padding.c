#include "prim/rules/padding.h"

bool sp_is_padded_evenly(const sp_window *window) {
  for (int i = 0; i < window->rank; i++) {
    if (!sp_same_dim(window->before[i], window->after[i])) return false;
  }
  return true;
}

void sp_clear_padding(sp_window *window) {
  for (int i = 0; i < window->rank; i++)
    window->before[i] = window->after[i] = sp_const(window->stride[i]->shapes, 0);
}

sp_value sp_even_out_padding(sp_value x, sp_window *window, sp_arg fill) {
  if (sp_is_padded_evenly(window)) return x;
  x = sp_pad_image(x, window, fill);
  sp_clear_padding(window);
  return x;
}

// The last window starts (size - 1) % stride before the last element.
void sp_set_same_padding(sp_window *window, sp_value x, bool more_before) {
  for (int i = 0; i < window->rank; i++) {
    sp_dim covered = sp_dim_add(sp_dim_mod(sp_dim_sub(sp_size(x, 2 + i), 1), window->stride[i]), 1);
    sp_dim total = sp_dim_max(sp_dim_sub(sp_window_span(window, i), covered), 0);
    window->before[i] = sp_dim_div(sp_dim_add(total, more_before ? 1 : 0), 2);
    window->after[i] = sp_dim_sub(total, window->before[i]);
  }
}

sp_value sp_with_same_sizes(sp_value y, sp_value x, const sp_window *window) {
  sp_shape shape = sp_shape_of(y);
  for (int i = 0; i < window->rank; i++) {
    sp_dim last = sp_dim_sub(sp_size(x, 2 + i), 1);
    shape.dims[2 + i] = sp_dim_add(sp_dim_div(last, window->stride[i]), 1);
  }
  return sp_reshape(y, shape);
}
