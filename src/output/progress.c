#include "output/progress.h"

#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

constexpr double TERMINAL_INTERVAL_SECONDS = 0.1;
// In a log, the interval is this fraction of the elapsed time, within these bounds.
constexpr double LOG_INTERVAL_FRACTION = 0.25;
constexpr double MIN_LOG_INTERVAL_SECONDS = 2;
constexpr double MAX_LOG_INTERVAL_SECONDS = 300;

// Global, because a process has one standard output however many solves it runs.
static struct {
  double start_time, due_time;  // in seconds; zero before the first call
  int width;                    // of the terminal, or zero for a log
  bool is_visible;
} display;

static double get_time(void) { return 1e-6 * (double)g_get_monotonic_time(); }

static int get_window_width(int descriptor) {
  struct winsize size;
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

// mpirun gives each rank a pseudo-terminal of size zero, even if its own output is a file, so the parent's is queried.
static int get_terminal_width(void) {
  if (!isatty(STDOUT_FILENO) || get_window_width(STDOUT_FILENO) > 0) return get_window_width(STDOUT_FILENO);
  g_autofree char *path = g_strdup_printf("/proc/%d/fd/1", (int)getppid());
  int descriptor = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) return 0;
  int width = get_window_width(descriptor);
  close(descriptor);
  return width;
}

static void schedule_next_line(void) {
  double time = get_time();
  const double log_interval =
      CLAMP(LOG_INTERVAL_FRACTION * (time - display.start_time), MIN_LOG_INTERVAL_SECONDS, MAX_LOG_INTERVAL_SECONDS);
  display.due_time = time + (display.width ? TERMINAL_INTERVAL_SECONDS : log_interval);
}

bool progress_is_due(void) {
  if (display.start_time == 0) {
    display.start_time = get_time();
    display.width = get_terminal_width();
    schedule_next_line();
  }
  return get_time() >= display.due_time;
}

void progress_show(const char *line) {
  g_autofree char *stamped_line = g_strdup_printf("%6.1f s  %s", get_time() - display.start_time, line);
  if (display.width) {
    printf("%.*s\033[K\r", display.width - 1, stamped_line);
  } else {
    puts(stamped_line);
  }
  fflush(stdout);
  display.is_visible = display.width > 0;
  schedule_next_line();
}

void progress_clear(void) {
  if (display.is_visible) fputs("\033[K", stdout);
  fflush(stdout);
  display.is_visible = false;
}
