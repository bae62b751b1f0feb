// symshape on its own: a fact, a proof, a simplification and bounds.
#include <stdio.h>
#include <symprim/symshape.h>

int main(void) {
  sp_context *context = sp_context_new(NULL);
  sp_shapes *shapes = sp_shapes_new(context);
  sp_shapes_assume(shapes, sp_dim_parse(shapes, "t % 8 == 0 and t <= 512"));
  sp_truth is_even = sp_dim_prove(sp_dim_parse(shapes, "t % 2 == 0"));
  sp_dim half = sp_dim_simplify(sp_dim_parse(shapes, "min(t, 512) // 2"));
  char *text = sp_dim_text(half);
  int64_t least, greatest;
  bool worked = sp_dim_bounds(half, &least, &greatest) == SP_OK && text && is_even == SP_PROVED;
  if (worked) printf("%s is from %lld to %lld\n", text, (long long)least, (long long)greatest);
  sp_text_free(context, text);
  sp_shapes_free(shapes);
  sp_context_free(context);
  return !worked;
}
