#include <string.h>

#include "tests/support/support.h"

static sp_status load(int version, const char *header, const void *data, size_t size,
                      sp_tensor *tensor) {
  char file[512] = "\x93NUMPY";
  size_t start = version == 1 ? 10 : 12, length = strlen(header);
  file[6] = (char)version;
  file[8] = (char)length;
  memcpy(stpcpy(file + start, header), data, size);
  return sp_tensor_load(context(), write_scratch_file("x.npy", file, start + length + size),
                        tensor);
}

static void expect_text(sp_tensor *tensor, const char *wanted) {
  char *text = sp_tensor_text(context(), tensor);
  cr_expect_str_eq(text, wanted);
  sp_text_free(context(), text);
  sp_tensor_free(context(), tensor);
}

Test(npy, reads_every_version_order_and_byte_order) {
  sp_tensor t;
  for (int version = 1; version <= 3; version++) {
    cr_assert_eq(load(version, "{'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }\n",
                      (int32_t[]){1, 2, 3, 4, 5, 6}, 24, &t),
                 SP_OK);
    expect_text(&t, "[[1, 2, 3],\n [4, 5, 6]]");
  }
  cr_assert_eq(load(1, "{\"shape\":(2L,3L),\"fortran_order\":True,\"descr\":\"|u1\"}",
                    (uint8_t[]){1, 4, 2, 5, 3, 6}, 6, &t),
               SP_OK);
  expect_text(&t, "[[1, 2, 3],\n [4, 5, 6]]");
  cr_assert_eq(
      load(1, "{'descr': '>f4', 'fortran_order': False, 'shape': ()}", "\x3f\xc0\0\0", 4, &t),
      SP_OK);
  expect_text(&t, "1.5");
}

Test(npy, says_what_to_do_about_the_rest) {
  static const char *const cases[][2] = {
      {"{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", "pickled"},
      {"{'descr': '<c8', 'fortran_order': False, 'shape': (1,)}", "'c8' astype"},
      {"{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)}", "structured"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", "4 bytes needs 8"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "sizes"},
      {"{'descr': '<f4', 'shape': (1,)}", "fortran_order"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999, 99999999999)}", "limit"}};
  sp_tensor t;
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    cr_expect_neq(load(1, cases[i][0], "abcd", 4, &t), SP_OK);
    expect_words(take_error(), cases[i][1], cases[i][0]);
  }
  cr_expect_neq(sp_tensor_load(context(), write_scratch_file("x.npz", "PK\3\4", 4), &t), SP_OK);
  expect_words(take_error(), ".npz numpy.save", "archive");
}

Test(npy, writes_what_it_reads) {
  for (sp_dtype dtype = 0; sp_dtype_name(dtype); dtype++) {
    sp_tensor written = tensor_of("[[1], [0]]", dtype), t;
    cr_assert(sp_tensor_save(context(), &written, scratch_path("x.npy")) == SP_OK &&
              sp_tensor_load(context(), scratch_path("x.npy"), &t) == SP_OK);
    cr_expect_eq(t.dtype, dtype == SP_BF16 ? SP_F32
                          : dtype == SP_I4 ? SP_I8
                          : dtype == SP_U4 ? SP_U8
                                           : dtype);
    expect_text(&t, dtype == SP_BOOL                     ? "[[true],\n [false]]"
                    : !strchr(sp_dtype_name(dtype), 'f') ? "[[1],\n [0]]"
                                                         : "[[1.0],\n [0.0]]");
  }
}
