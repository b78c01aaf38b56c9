// What Linux's files say of the CPUs: which share a core, and the quota of the control groups, in
// both their versions.
#include "runtime/core/Platform.h"

#ifdef __linux__

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iterator>

namespace tenon::runtime {
namespace {

constexpr int64_t noQuota = INT32_MAX;

/// A text file, in which one that cannot be read counts as empty.
class Lines {
public:
  Lines(const char *folder, const char *name) {
    if (static_cast<size_t>(snprintf(line, sizeof(line), "%s/%s", folder, name)) < sizeof(line))
      file = fopen(line, "re");
  }
  Lines(const Lines &) = delete;
  Lines &operator=(const Lines &) = delete;
  ~Lines() {
    if (file)
      fclose(file);
  }

  /// Null at the end. A long line comes in pieces.
  char *next() {
    char *rest = file ? fgets(line, sizeof(line), file) : nullptr;
    return strsep(&rest, "\n");
  }

private:
  char line[1024];
  FILE *file = nullptr;
};

/// Reads the numbers that a file starts with, if it exists. No limit is -1, or "max" and so 0.
void readNumbers(const char *folder, const char *name, int64_t *numbers, int count) {
  Lines lines(folder, name);
  for (char *text = lines.next(); text && count; --count)
    *numbers++ = strtoll(text, &text, 10);
}

/// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
int64_t quotaOfGroup(const char *folder) {
  int64_t numbers[2] = {};
  auto &[quota, period] = numbers;
  readNumbers(folder, "cpu.max", numbers, 2);
  readNumbers(folder, "cpu.cfs_quota_us", &quota, 1);
  readNumbers(folder, "cpu.cfs_period_us", &period, 1);
  return quota > 0 && period > 0 ? (quota - 1) / period + 1 : noQuota;
}

/// A group is also bound by its ancestors, of which those down from the mount can be seen.
int64_t quotaOfAncestry(const char *root, const char *mount, const char *group) {
  char folder[1024];
  auto length =
      static_cast<size_t>(snprintf(folder, sizeof(folder), "%s%s%s/", root, mount, group));
  if (length >= sizeof(folder))
    return noQuota;
  int64_t quota = noQuota;
  for (char *below = folder + length - strlen(group) - 1; char *slash = strrchr(below, '/');) {
    *slash = '\0';
    quota = std::min(quota, quotaOfGroup(folder));
  }
  return quota;
}

bool listsCpu(char *controllers) {
  while (const char *controller = strsep(&controllers, ","))
    if (strcmp(controller, "cpu") == 0)
      return true;
  return false;
}

/// A path of mountinfo has spaces and backslashes as three octal digits after a backslash.
const char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; (*to = *from); ++from, ++to) {
    if (from[0] == '\\' && from[1] && from[2] && from[3]) {
      *to = static_cast<char>((from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7));
      from += 3;
    }
  }
  return path;
}

/// The quota that a mount shows. It has the groups from `top` down, which in a container need not
/// be all.
int64_t quotaOfMount(const char *root, const char *mount, const char *top, bool isVersion2) {
  size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
  // Each line is "ID:CONTROLLERS:GROUP". Version 2 lists no controllers.
  Lines groups(root, "proc/self/cgroup");
  while (char *group = groups.next()) {
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (group && (isVersion2 ? !controllers[0] : listsCpu(controllers)) &&
        strncmp(group, top, hidden) == 0 && (group[hidden] == '/' || !group[hidden]))
      return quotaOfAncestry(root, mount, group + hidden);
  }
  return noQuota;
}

} // namespace

// The list is like "2,66" or "4-5", in ascending order.
int32_t firstCpuOfCore(const char *root, int32_t cpu) {
  char name[80];
  snprintf(name, sizeof(name), "sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
  int64_t first = cpu;
  readNumbers(root, name, &first, 1);
  return static_cast<int32_t>(first);
}

// Each line is "ID PARENT DEVICE TOP MOUNT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS".
int32_t cpuQuota(const char *root) {
  int64_t quota = noQuota;
  Lines mounts(root, "proc/self/mountinfo");
  while (char *line = mounts.next()) {
    constexpr int top = 3, mount = 4, minFields = 10;
    char *fields[16];
    size_t count = 0;
    while (line && count < std::size(fields))
      fields[count++] = strsep(&line, " ");
    if (count < minFields)
      continue;
    const char *type = fields[count - 3];
    bool isVersion2 = strcmp(type, "cgroup2") == 0;
    if (isVersion2 || (strcmp(type, "cgroup") == 0 && listsCpu(fields[count - 1])))
      quota = std::min(
          quota, quotaOfMount(root, unescape(fields[mount]), unescape(fields[top]), isVersion2));
  }
  return static_cast<int32_t>(quota);
}

} // namespace tenon::runtime

#endif
