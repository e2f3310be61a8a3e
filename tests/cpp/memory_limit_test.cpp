#include "cpu/runtime/memory_limit.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <string>

namespace keyfold::cpu {
namespace {

/// A folder that stands for the root of a machine with 1000 bytes of memory and 100 of swap.
class ControlGroups : public testing::Test {
 protected:
  ~ControlGroups() override { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }

  size_t limit() const { return limit_in_groups(1000, 100, root_); }

 private:
  std::filesystem::path root_ =
      std::filesystem::path(testing::TempDir()) / ("keyfold-groups-" + std::to_string(getpid()));
};

TEST_F(ControlGroups, WithoutAnyTheMachineIsTheLimit) { EXPECT_EQ(limit(), 1100); }

TEST_F(ControlGroups, Version2TakesTheLeastOfTheOwnGroupAndThoseAbove) {
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/vda rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  write("proc/self/cgroup", "0::/jobs/mine");
  write("sys/fs/cgroup/jobs/other/memory.max", "1");
  write("sys/fs/cgroup/jobs/mine/memory.max", "max");
  write("sys/fs/cgroup/jobs/memory.max", "500");
  EXPECT_EQ(limit(), 600);
  write("sys/fs/cgroup/jobs/mine/memory.max", "300");
  write("sys/fs/cgroup/jobs/mine/memory.swap.max", "0");
  EXPECT_EQ(limit(), 300);
}

TEST_F(ControlGroups, Version1MayBeMountedFromAContainersGroup) {
  write("proc/self/mountinfo",
        "31 22 0:27 /docker/a /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n"
        "32 22 0:28 /docker/a /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory");
  write("proc/self/cgroup", "5:cpu:/elsewhere\n4:memory:/docker/a/step\n0::/");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/step/memory.limit_in_bytes", "400");
  EXPECT_EQ(limit(), 500);
  write("sys/fs/cgroup/memory/memory.memsw.limit_in_bytes", "450");
  EXPECT_EQ(limit(), 450);
}

}  // namespace
}  // namespace keyfold::cpu
