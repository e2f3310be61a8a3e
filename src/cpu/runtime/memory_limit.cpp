#include "cpu/runtime/memory_limit.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace keyfold::cpu {
namespace {

using Path = std::filesystem::path;

bool lists_memory(const std::string& names) {
  return ("," + names + ",").find(",memory,") != std::string::npos;
}

/// The process's group, in version 2's one hierarchy or in version 1's for memory.
Path own_group(const Path& root, bool is_version_2) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    if (is_version_2 ? controllers.empty() : lists_memory(controllers)) return path;
  }
  return "/";
}

/// The folders of that group and of each above it, as far as they are mounted.
std::vector<Path> group_folders(const Path& root) {
  std::vector<Path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string skipped;
    std::string top;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> mount_point;
    std::istringstream(line.substr(separator)) >> skipped >> type >> skipped >> options;
    if (type != "cgroup2" && !lists_memory(options)) continue;
    folders.push_back(root / Path(mount_point).relative_path());
    for (const Path& part : own_group(root, type == "cgroup2").lexically_relative(top)) {
      if (part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

/// A missing file, or one that says "max", sets no limit.
void lower_to(const Path& file, size_t& limit) {
  if (size_t bytes = 0; std::ifstream(file) >> bytes) limit = std::min(limit, bytes);
}

}  // namespace

size_t limit_in_groups(size_t ram, size_t swap, const Path& root) {
  size_t both = ram + swap;
  for (const Path& folder : group_folders(root)) {
    lower_to(folder / "memory.max", ram);
    lower_to(folder / "memory.swap.max", swap);
    lower_to(folder / "memory.limit_in_bytes", ram);
    lower_to(folder / "memory.memsw.limit_in_bytes", both);
  }
  return std::min(both, ram + swap);
}

size_t memory_limit() {
  // A limit can change, and a process can be moved, so a reading holds for a second.
  static std::atomic<size_t> limit = 0;
  static std::atomic<int64_t> read_at = -1;
  struct sysinfo machine = {};
  sysinfo(&machine);
  if (read_at != machine.uptime) {
    limit = limit_in_groups(machine.totalram * machine.mem_unit,
                            machine.totalswap * machine.mem_unit, "/");
    read_at = machine.uptime;
  }
  return limit;
}

}  // namespace keyfold::cpu
