// Fault injection through LD_PRELOAD, for test_faults.py. The call FAULT_CALL on the file named FAULT_FILE raises
// SIGKILL, or fails with ENOSPC if FAULT_FULL is set.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool inject_fault(const char *call, const char *path) {
  const char *faulty_call = getenv("FAULT_CALL"), *fault_file = getenv("FAULT_FILE"), *name = strrchr(path, '/');
  if (!faulty_call || !fault_file || strcmp(call, faulty_call) != 0 || strcmp(name ? name + 1 : path, fault_file) != 0)
    return false;
  if (!getenv("FAULT_FULL")) raise(SIGKILL);
  errno = ENOSPC;
  return true;
}

static bool inject_descriptor_fault(const char *call, int descriptor) {
  char link[64], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
  return readlink(link, path, sizeof path - 1) > 0 && inject_fault(call, path);
}

// A write at offset 0 succeeds, so that the fault leaves a partial file.
ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t offset) {
  if (offset > 0 && inject_descriptor_fault("pwrite", descriptor)) return -1;
  return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t count, off_t offset) {
  return pwrite64(descriptor, bytes, count, offset);
}

int fsync(int descriptor) {
  return inject_descriptor_fault("fsync", descriptor) ? -1 : (int)syscall(SYS_fsync, descriptor);
}

int rename(const char *from, const char *to) {
  return inject_fault("rename", from) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
