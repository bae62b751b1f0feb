// What shares a kernel, and what goes to memory.
#include "lower/backend/backend.h"
#include "lower/pipeline.h"
#include "tests/support/agreement.h"

enum { FORWARD, WITH_GRADIENT };
// The bytes of a temporary of each shape, when every symbol is 128.
enum { SCALAR = 4, ROW = 128 * SCALAR, MATRIX = 128 * ROW, PARTIALS = 4 * ROW };
// A second operand that is packed whole has one term more.
enum { PACKED_MATRIX = MATRIX + ROW, PACKED_FILTERS = (16 * 9 + 1) * 32 * SCALAR };

static const struct {
  int launches, stored_bytes, form;
  const char *parameters, *body;
} cases[] = {
    // Rows
    {1, 0, WITH_GRADIENT, "%x: f32[n, d]", "%y = softmax(%x); return %y"},
    {1, PARTIALS, WITH_GRADIENT, "%x: f32[n, d], %w: f32[d]",
     "%h = add(%x, %w); %y = gelu(%h); return %y"},
    {1, 2 * PARTIALS, WITH_GRADIENT, "%x: f32[n, d], %w: f32[d], %b: f32[d]",
     "%y = layer_norm(%x, %w, %b); return %y"},
    {1, PARTIALS, WITH_GRADIENT, "%x: f32[n, d], %w: f32[d]",
     "%t = p_norm(%x, axis=1, keepdim=true); %q = div(%x, %t); %y = mul(%q, %w); return %y"},
    {4, 4 * ROW + 2 * SCALAR, WITH_GRADIENT, "%x: f32[n, d], %labels: i64[n]",
     "%y = cross_entropy(%x, %labels); return %y"},
    {1, 0, FORWARD, "%x: f32[n, d]", "%y = argmax(%x, axis=1); return %y"},
    {1, 0, FORWARD, "%x: f32[n, c, h], %w: f32[c], %b: f32[c]",
     "%y = group_norm(%x, %w, %b, groups=2); return %y"},
    {1, 0, FORWARD, "%x: f32[n, c, h, w]", "%y = adaptive_avg_pool(%x, sizes=1); return %y"},
    // Movement
    {1, 0, WITH_GRADIENT, "%x: f32[n, 2 * d]",
     "%a, %b = split(%x, num=2, axis=1); %y = swiglu(%a, %b); return %y"},
    {1, 0, FORWARD, "%x: f32[n, d]",
     "%a = exp(%x); %b = tanh(%x); %y = concat([%a, %b], axis=1); return %y"},
    {1, 0, FORWARD, "%x: f32[n, d, 4]",
     "%t = transpose(%x, perm=[1, 0, 2]); %r = reshape(%t, shape=[d * n, 4]); %y = exp(%r); return "
     "%y"},
    {1, 0, FORWARD, "%x: f32[n, d]",
     "%a = flip(%x, axes=[1]); %b = mul(%a, %x); %y = sum(%b, axis=1); return %y"},
    {1, 0, FORWARD, "%x: f32[1, 4, h, w]",
     "%p = max_pool(%x, kernel=2, stride=2); %y = relu(%p); return %y"},
    // Contractions
    {3, 2 * PACKED_MATRIX, WITH_GRADIENT, "%x: f32[b, n, k], %w: f32[k, m]",
     "%y = matmul(%x, %w); return %y"},
    {1, 0, FORWARD, "%x: f32[n, k], %w: f32[k, m], %b: f32[m], %r: f32[n, m]",
     "%h = linear(%x, %w, %b); %g = gelu(%h); %y = add(%g, %r); return %y"},
    {1, 0, FORWARD, "%x: f32[n, k], %v: f32[k]", "%p = matmul(%x, %v); %y = tanh(%p); return %y"},
    {1, PACKED_FILTERS, FORWARD, "%x: f32[1, 16, h, w], %k: f32[32, 16, 3, 3]",
     "%c = conv(%x, %k); %y = relu(%c); return %y"},
    {1, 0, FORWARD, "%x: f32[1, 16, h, w], %k: f32[16, 1, 3, 3]",
     "%c = conv(%x, %k, groups=16); %y = relu(%c); return %y"},
    {4, 0, FORWARD, "%q: f32[1, 2, n, 32]", "%y = attention(%q, %q, %q); return %y"},
};

static void measure(sp_arena *arena, void *data) {
  const int i = *(int *)data;
  sp_function *f = parse(cases[i].parameters, cases[i].body);
  if (cases[i].form == WITH_GRADIENT) f = keep(sp_grad(f, 0, NULL));
  sp_lowering l = {arena, keep(sp_decompose_to_run(f)), sp_c_back_end.scratch_bytes};
  sp_lower(&l);
  int64_t stored = 0;
  for (int j = 0; j < l.planner.workspace.allocations.count; j++)
    stored += l.planner.estimates.items[l.planner.workspace.allocations.items[j]->bytes];
  cr_expect(l.planner.launches.count == cases[i].launches && stored == cases[i].stored_bytes,
            "%s: %d launches and %lld bytes, in\n%s", cases[i].body, l.planner.launches.count,
            (long long)stored, lowered(f, NULL));
}

Test(fusion, gives_these_launches_and_temporaries) {
  for (int i = 0; i < SP_COUNT(cases); i++) {
    cr_assert_eq(sp_public_work(context(), measure, &i), SP_OK, "%s", take_error());
    cr_expect_gt(
        expect_no_trial_fails(parse(cases[i].parameters, cases[i].body), 1, true, cases[i].body),
        0);
  }
}
