// Memory for results. It is taken without the GIL, and then becomes the base of an array. A large
// block goes back to its program when its array dies, since fresh memory costs a fault a page.
#include <sys/mman.h>

#include "core.h"

enum { CACHE_LINE = 64, PAGE = 4096, WORTH_KEEPING = 1 << 16, WORTH_HUGE_PAGES = 1 << 22 };

struct result_block {
  PyObject head;
  result_pool *pool;  // Or NULL, if it is small.
  result_block *next;
  size_t size;
};

// On a cache line, where whole lines can be written without being read.
static char *data_of(result_block *block) {
  char *after = (char *)(block + 1);
  return after + -(uintptr_t)after % CACHE_LINE;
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
  return PyBuffer_FillInfo(view, object, data_of(block), (Py_ssize_t)block->size, 0, flags);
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
void *take_block(result_block **spare, size_t bytes, result_block **taken) {
  if (bytes >= WORTH_KEEPING) {
    const size_t unit = (size_t)1 << (60 - __builtin_clzll(bytes));
    bytes = (bytes + unit - 1) & -unit;
    while (*spare && (*spare)->size != bytes) spare = &(*spare)->next;
  }
  const bool is_reused = bytes >= WORTH_KEEPING && *spare;
  result_block *block = *taken =
      is_reused ? *spare : PyMem_RawMalloc(sizeof *block + CACHE_LINE + bytes);
  if (!block) return NULL;
  if (is_reused) *spare = block->next;
  *block = (result_block){.size = bytes};
  char *data = data_of(block);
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
