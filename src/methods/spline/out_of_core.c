// Out-of-core storage of solved windows, which would otherwise fill the memory in a long time integration. Their
// coefficients are spilled in chunks to unlinked temporary files and memory-mapped, so that the kernel pages them.
#include <glib/gstdio.h>
#include <unistd.h>

#include "methods/spline/model.h"
#include "parallel/broadcast.h"

constexpr size_t SPILL_BYTES = 16 << 20;  // of resident coefficients on a rank, above which they are spilled

static size_t count_owned_bytes(const Spline *spline, const SplineWindow *window) {
  return window_count_owned(window, comm_get_rank(spline->comm)) * sizeof(double);
}

// Writes the resident windows to a temporary file and returns its mapping, or nullptr if that fails.
static GBytes *spill_windows(const Spline *spline) {
  g_autofree char *path = nullptr;
  FILE *file = fdopen(g_file_open_tmp("pdeml-XXXXXX", &path, nullptr), "w+");
  if (!file) return nullptr;
  g_unlink(path);
  for (guint i = spline->spilled_count; i < spline->windows->len; i++) {
    const SplineWindow *window = spline->windows->pdata[i];
    fwrite(window->coefficients, 1, count_owned_bytes(spline, window), file);
  }
  g_autoptr(GMappedFile) mapped =
      fflush(file) || ferror(file) ? nullptr : g_mapped_file_new_from_fd(fileno(file), false, nullptr);
  fclose(file);
  return mapped ? g_mapped_file_get_bytes(mapped) : nullptr;
}

void spline_append_window(Spline *spline, SplineWindow *added) {
  if (spline->resident_bytes > SPILL_BYTES) {
    g_autoptr(GBytes) mapping = spill_windows(spline);
    for (char *cursor = mapping ? (char *)g_bytes_get_data(mapping, nullptr) : nullptr;
         cursor && spline->spilled_count < spline->windows->len;) {
      SplineWindow *window = spline->windows->pdata[spline->spilled_count++];
      g_free(window->coefficients);
      window->coefficients = (double *)cursor, window->mapping = g_bytes_ref(mapping);
      cursor += count_owned_bytes(spline, window);
    }
    spline->spilled_count = spline->windows->len, spline->resident_bytes = 0;
  }
  g_ptr_array_add(spline->windows, added);
  spline->resident_bytes += count_owned_bytes(spline, added);
}
