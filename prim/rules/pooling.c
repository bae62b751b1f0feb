#include "prim/rules/pooling.h"

// Rounding the count of windows up is padding by stride - 1 more, short of a whole window. Padding
// that adds no window is left out.
static sp_dim padding_to_round_up(sp_value x, const sp_window *window, int i) {
  sp_dim span = sp_window_span(window, i), stride = window->stride[i];
  sp_dim after = sp_dim_sub(sp_dim_min(sp_dim_add(window->after[i], stride), span), 1);
  sp_dim room = sp_dim_sub(sp_dim_add(sp_size(x, 2 + i), window->before[i]), span);
  bool adds_none = sp_same_dim(sp_dim_div(sp_dim_add(room, after), stride),
                               sp_dim_div(sp_dim_add(room, window->after[i]), stride));
  return adds_none ? window->after[i] : after;
}

sp_window sp_pool_window(sp_value x, sp_window window, bool ceil_mode) {
  for (int i = 0; i < window.rank; i++) {
    sp_check(x->function, sp_dim_ge(sp_size(x, 2 + i), 1), "a spatial axis must not be empty");
    sp_dim widest = sp_dim_max(window.before[i], window.after[i]);
    sp_check(x->function, sp_dim_lt(widest, sp_window_span(&window, i)),
             "the padding must be less than the window");
    if (ceil_mode) window.after[i] = padding_to_round_up(x, &window, i);
  }
  return window;
}

static sp_value pooled(const char *op, sp_value x, sp_window window, sp_arg fill) {
  sp_function *f = x->function;
  x = sp_even_out_padding(x, &window, fill);
  return SP_OP(f, op, SP_ARG(x), SP_ATTR("kernel", sp_dims_arg(f, window.kernel, window.rank)),
               SP_WINDOW_ATTRS(f, window));
}

sp_value sp_max_pool(sp_value x, sp_window window, bool ceil_mode) {
  return pooled("max_pool", x, sp_pool_window(x, window, ceil_mode), sp_lowest(x->dtype));
}

// Padding that counts becomes part of the image. Uneven padding that does not count is divided out
// again, by the same pool over ones.
sp_value sp_average_pool(sp_value x, sp_window window, bool ceil_mode, bool counts_padding) {
  sp_value wide = sp_widen(x, NULL);
  sp_window read = sp_pool_window(x, window, ceil_mode);
  if (counts_padding) {
    wide = sp_pad_image(wide, &window, SP_ARG(0));
    for (int i = 0; i < read.rank; i++) {
      read.before[i] = sp_size_of(x->function, 0);
      read.after[i] = sp_dim_sub(read.after[i], window.after[i]);
    }
  }
  sp_value y = pooled("avg_pool", wide, read, SP_ARG(0));
  if (!sp_is_padded_evenly(&read)) {
    sp_shape channel = sp_reduced_shape(wide, SP_AXES(0, 2), true);
    sp_value ones = sp_full(x->function, wide->dtype, channel, SP_ARG(1));
    y = sp_div(y, pooled("avg_pool", ones, read, SP_ARG(0)));
  }
  return sp_cast(y, x->dtype);
}

sp_bins sp_cut_into_bins(sp_function *f, sp_dim size, sp_dim count) {
  sp_dim divisor = sp_dim_max(count, 1);
  sp_value scaled = sp_mul(sp_iota(f, count, 0, 1), size), start = sp_floor_div(scaled, divisor);
  sp_value end = sp_floor_div(sp_add(scaled, sp_dim_add(size, sp_dim_sub(divisor, 1))), divisor);
  sp_value at = sp_add(start, sp_iota(f, sp_dim_add(sp_dim_div(size, divisor), 2), 0, 2));
  sp_value positions = sp_minimum(at, sp_sub(end, 1));
  sp_value is_first = sp_less(at, end);
  return (sp_bins){positions, is_first, sp_sub(end, start)};
}

sp_value sp_gather_bins(sp_value x, int axis, sp_bins bins) {
  return SP_OP(x->function, "gather", SP_ARG(x), SP_ARG(bins.positions), SP_ATTR("axis", axis));
}

sp_value sp_flat_channels(sp_value x) {
  return sp_reshape(x, sp_image_shape(x, (sp_dim[]){sp_count(x, SP_AXES(2, x->rank))}, 1));
}
