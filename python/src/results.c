// Memory for results. It is taken without the GIL, and then becomes the base of an array. A large
// block goes back to its program when its array dies, since fresh memory costs a fault a page.
#include <sys/mman.h>

#include "core.h"

enum {
  CACHE_LINE = 64,
  PAGE = 4096,
  PERIOD = 1024,
  WORTH_KEEPING = 1 << 16,
  WORTH_HUGE_PAGES = 1 << 22
};

struct result_block {
  PyObject head;
  result_pool *pool;  // Or NULL, if it is small.
  result_block *next;
  size_t size;
  char *data;
};

// A load waits for an earlier store whose address has the same low bits. So a result that lies
// just ahead of an input, modulo a row, is slow to write. Returns the cache line, modulo PERIOD,
// that is furthest ahead of the large inputs.
static size_t choose_phase(const sp_tensor *inputs, int count) {
  enum { MOST_CONSIDERED = 8 };
  size_t best = 0, widest = 0, leads[PERIOD / CACHE_LINE];
  for (size_t line = 0; line < PERIOD / CACHE_LINE; line++) leads[line] = PERIOD;
  for (int i = 0; i < count && i < MOST_CONSIDERED; i++) {
    if (!inputs[i].data) continue;  // A seed that is left out has no type or shape either.
    size_t bytes = sp_dtype_size(inputs[i].dtype);
    for (int axis = 0; axis < inputs[i].rank; axis++) bytes *= (size_t)inputs[i].shape[axis];
    for (size_t line = 0; bytes >= WORTH_KEEPING && line < PERIOD / CACHE_LINE; line++)
      leads[line] =
          Py_MIN(leads[line], (line * CACHE_LINE - (uintptr_t)inputs[i].data - 1) % PERIOD);
  }
  for (size_t line = 0; line < PERIOD / CACHE_LINE; line++) {
    if (leads[line] > widest) widest = leads[best = line];
  }
  return best * CACHE_LINE;
}

void free_blocks(result_block *list) {
  for (result_block *next; list; list = next) {
    next = list->next;
    PyMem_RawFree(list);
  }
}

void release_pool(result_pool *pool) {
  if (pool && --pool->references == 0) PyMem_RawFree(pool);
}

static void retire_block(PyObject *object) {
  result_block *block = (result_block *)object;
  result_pool *pool = block->pool;
  if (pool && block->size <= pool->room) {
    pool->room -= block->size;
    block->next = pool->spare;
    pool->spare = block;
  } else {
    PyMem_RawFree(block);
  }
  release_pool(pool);
}

static int get_buffer(PyObject *object, Py_buffer *view, int flags) {
  result_block *block = (result_block *)object;
  return PyBuffer_FillInfo(view, object, block->data, (Py_ssize_t)block->size, 0, flags);
}

PyTypeObject result_block_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "symprim._core.Memory",
    .tp_basicsize = sizeof(result_block),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = retire_block,
    .tp_as_buffer = &(PyBufferProcs){get_buffer},
};

// Sizes are rounded to an eighth, so that a result that grows a little finds its old block.
void *take_block(result_block **spare, size_t bytes, const sp_tensor *inputs, int input_count,
                 result_block **taken) {
  if (bytes >= WORTH_KEEPING) {
    const size_t unit = (size_t)1 << (60 - __builtin_clzll(bytes));
    bytes = (bytes + unit - 1) & -unit;
    while (*spare && (*spare)->size != bytes) spare = &(*spare)->next;
  }
  const bool is_reused = bytes >= WORTH_KEEPING && *spare;
  const size_t period = bytes >= WORTH_KEEPING ? PERIOD : CACHE_LINE;
  result_block *block = *taken =
      is_reused ? *spare : PyMem_RawMalloc(sizeof *block + period + bytes);
  if (!block) return NULL;
  if (is_reused) *spare = block->next;
  char *data = (char *)(block + 1);
  data += ((period == PERIOD ? choose_phase(inputs, input_count) : 0) - (uintptr_t)data) % period;
  *block = (result_block){.size = bytes, .data = data};
  if (!is_reused && bytes >= WORTH_HUGE_PAGES)
    madvise(data + -(uintptr_t)data % PAGE, bytes - PAGE, MADV_HUGEPAGE);
  return data;
}

PyObject *adopt_block(result_pool *pool, result_block *block) {
  if (block->size >= WORTH_KEEPING) {
    block->pool = pool;
    pool->references++;
    pool->room += block->size;
  }
  return PyObject_Init(&block->head, &result_block_type);
}
