// Differentiating and decomposing convolutional networks whose images have dynamic sizes.
#include <stdlib.h>
#include <string.h>

#include "bench.h"

// Each letter is a layer, and `$` in its text is the layer before it.
static const char *const layers[128] = {
    ['c'] = "%t# = conv($, %k3); %v# = relu(%t#)",
    ['C'] = "%t# = conv($, %k3, padding=1); %v# = relu(%t#)",
    ['5'] = "%t# = conv($, %k5, padding=2); %v# = relu(%t#)",
    ['7'] = "%t# = conv($, %k7, stride=2, padding=3); %v# = relu(%t#)",
    ['A'] = "%t# = conv($, %k11, stride=4, padding=2); %v# = relu(%t#)",
    ['p'] = "%v# = max_pool($, kernel=2, stride=2)",
    ['P'] = "%v# = max_pool($, kernel=3, stride=2)",
    ['q'] = "%v# = max_pool($, kernel=3, stride=2, padding=1)",
    ['a'] = "%v# = adaptive_avg_pool($, sizes=6)",
    ['f'] = "%v# = flatten($, start_axis=1)",
    // Residual blocks, of which the second halves the image.
    ['r'] = ("%s# = conv($, %k3, padding=1); %t# = relu(%s#); %u# = conv(%t#, %k3, padding=1); "
             "%w# = add(%u#, $); %v# = relu(%w#)"),
    ['R'] = ("%s# = conv($, %k3, stride=2, padding=1); %t# = relu(%s#); "
             "%u# = conv(%t#, %k3, padding=1); %x# = conv($, %k1, stride=2); %w# = add(%u#, %x#); "
             "%v# = relu(%w#)"),
    // A step up in a U-Net. `@` is the input of the matching pool, whose centre is cropped.
    ['u'] =
        ("%t# = conv_transpose($, %k2, stride=2); %big# = shape(@); %small# = shape(%t#); "
         "%gap# = sub(%big#, %small#); %start# = floor_div(%gap#, 2); "
         "%end# = add(%start#, %small#); %crop# = slice(@, axes=[*], starts=%start#, ends=%end#); "
         "%both# = concat([%crop#, %t#], axis=1); %v# = conv(%both#, %merge)"),
};

static void write_layer(FILE *out, const char *text, int index, int skip, int rank) {
  for (const char *at = text; *at; at++) {
    switch (*at) {
      case '#': fprintf(out, "%d", index + 1); break;
      case '$': fprintf(out, "%%v%d", index); break;
      case '@': fprintf(out, "%%v%d", skip); break;
      case '*': fputs(rank == 2 ? "0, 1, 2, 3" : "0, 1, 2, 3, 4", out); break;
      default: fputc(*at, out);
    }
  }
  fputc('\n', out);
}

static void write_filters(FILE *out, const char *name, int channels, int size, int rank) {
  fprintf(out, ", %%%s: f32[8, %d", name, channels);
  for (int i = 0; i < rank; i++) fprintf(out, ", %d", size);
  fputc(']', out);
}

static sp_function *network(const char *chain, int rank) {
  static const char *const filters[] = {"k1", "k2", "k3", "k5", "k7", "k11"};
  char *text;
  size_t size;
  FILE *out = must(open_memstream(&text, &size));
  fprintf(out, "func f(%%v0: f32[b, 8, %s]", rank == 2 ? "h, w" : "d, h, w");
  for (int i = 0; i < 6; i++)
    write_filters(out, filters[i], 8, (int)strtol(filters[i] + 1, NULL, 10), rank);
  write_filters(out, "merge", 16, 3, rank);
  fputs(") {\n", out);
  int skips[8] = {0}, depth = 0, count = (int)strlen(chain);
  for (int i = 0; i < count; i++) {
    if (chain[i] == 'p') skips[++depth] = i;
    write_layer(out, layers[(int)chain[i]], i, skips[depth], rank);
    if (chain[i] == 'u' && depth > 0) depth--;
  }
  fprintf(out, "return %%v%d\n}", count);
  fclose(out);
  sp_function *f = parse(text);
  free(text);
  return f;
}

static void differentiate_and_decompose(void *forward) {
  sp_function *gradient = sp_grad(forward, 0, NULL);
  sp_function_free(must(sp_decompose(gradient, NULL)));
  sp_function_free(gradient);
}

void bench_networks(void) {
  static const char *const networks[][2] = {
      {"AlexNet", "AP5PCCCPaf"},
      {"VGG-16", "CCpCCpCCCpCCCpCCCpf"},
      {"VGG-16 without padding", "ccpccpcccpcccpcccpf"},
      {"ResNet-34", "7qrrrRrrrRrrrrrRrr"},
      {"U-Net with crops", "ccpccpccpccpccucucucuc"},
  };
  for (size_t i = 0; i < sizeof networks / sizeof *networks; i++) {
    sp_function *flat = network(networks[i][1], 2), *solid = network(networks[i][1], 3);
    double t[2];
    time_in_turns(
        2, (timed[]){{differentiate_and_decompose, flat}, {differentiate_and_decompose, solid}}, t);
    sp_value result = sp_function_result(flat, 0);
    char *size = must(sp_dim_text(sp_value_dim(result, sp_value_rank(result) - 1)));
    printf("%-22s grad and decompose: %4.1f ms in 2 dims, %4.1f ms in 3; its last size is %s\n",
           networks[i][0], t[0] * 1e3, t[1] * 1e3, size);
    sp_text_free(context, size);
    sp_function_free(flat);
    sp_function_free(solid);
  }
}
