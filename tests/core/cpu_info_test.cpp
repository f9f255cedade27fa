#include <filesystem>
#include <fstream>
#include <sampan/core/context.hpp>
#include <sampan/core/cpu_info.hpp>
#include <string>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace sampan::detail {
namespace {

/// A stand-in for /sys/fs/cgroup, in a temporary folder.
class CgroupTree {
 public:
  void write(const std::string& name, const std::string& content) const {
    const std::filesystem::path path = root_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << content;
  }
  std::string read(const std::string& name) const { return read_system_file(root_ + "/" + name); }
  /// Of 16.
  int cores_for(const std::string& membership) const { return apply_cgroup_quotas(16, root_, membership); }

 private:
  test::ScratchFolder folder_;
  std::string root_ = folder_.path().string();
};

TEST_CASE("a quota is rounded up to whole cores, and never raises the count") {
  CHECK(apply_cpu_quota(16, "200000 100000\n") == 2);
  CHECK(apply_cpu_quota(16, "250000 100000\n") == 3);
  CHECK(apply_cpu_quota(16, "1000 100000\n") == 1);
  CHECK(apply_cpu_quota(4, "800000 100000\n") == 4);
  for (const char* no_limit :
       {"max 100000\n", "-1\n 100000\n", "", " ", "200000", "200000 0", "9223372036854775807 100000"}) {
    CAPTURE(no_limit);
    CHECK(apply_cpu_quota(16, no_limit) == 16);
  }
}

#if defined(_WIN32)
TEST_CASE("the quotas of control groups count") { SKIP_TEST("Windows has no control groups"); }
#else
TEST_CASE("the tightest quota between the control group and the root counts") {
  const CgroupTree tree;
  CHECK(tree.cores_for("0::/jobs/train\n") == 16);
  tree.write("jobs/train/cpu.max", "600000 100000\n");
  tree.write("jobs/other/cpu.max", "100000 100000\n");
  CHECK(tree.cores_for("0::/jobs/train\n") == 6);
  CHECK(tree.cores_for("0::/jobs/train") == 6);
  CHECK(tree.cores_for("10::/jobs/other\n1:name=systemd:/jobs/other\n0::/jobs/train\n") == 6);

  tree.write("jobs/cpu.max", "400000 100000\n");
  tree.write("cpu.max", "max 100000\n");
  CHECK(tree.cores_for("0::/jobs/train\n") == 4);
  CHECK(tree.cores_for("0::/\n") == 16);

  // A container sees its own group as the root.
  tree.write("cpu.max", "300000 100000\n");
  for (const char* membership : {"0::/\n", "", "0::/not/mounted\n"}) CHECK(tree.cores_for(membership) == 3);
}

TEST_CASE("the quota of a first-version control group counts") {
  const CgroupTree tree;
  tree.write("cpu/cpu.cfs_period_us", "100000\n");
  tree.write("cpu/cpu.cfs_quota_us", "-1\n");
  CHECK(tree.cores_for("3:cpu,cpuacct:/docker/1f\n") == 16);
  tree.write("cpu/cpu.cfs_quota_us", "150000\n");
  CHECK(tree.cores_for("3:cpu,cpuacct:/docker/1f\n") == 2);
}

TEST_CASE("a first-version quota counts on the process's own group and on its parents") {
  const CgroupTree tree;
  const std::string mount = GENERATE("cpu", "cpu,cpuacct");
  const auto limit = [&](const std::string& group, const std::string& quota) {
    tree.write(mount + group + "/cpu.cfs_quota_us", quota);
    tree.write(mount + group + "/cpu.cfs_period_us", "100000\n");
  };
  const std::string others = "5:memory:/" + std::string(5000, 'm') + "\n4:cpuset:/slurm/other\n";
  const std::string membership = others + "3:cpu,cpuacct:/slurm/job:7/step\n0::/slurm/other\n";
  limit("", "-1\n");
  limit("/slurm/other", "100000\n");
  limit("/slurm/job:7/step", "600000\n");
  tree.write("membership", membership);
  CHECK(tree.read("membership") == membership);
  CHECK(tree.cores_for(membership) == 6);
  limit("/slurm", "200000\n");
  CHECK(tree.cores_for(membership) == 2);

  // The container's own group, /docker/1f, is mounted as the top.
  limit("/worker", "300000\n");
  CHECK(tree.cores_for("3:cpu,cpuacct:/docker/1f/worker\n") == 3);
  CHECK(tree.cores_for("3:cpu,cpuacct:/docker/1f\n") == 16);
}

TEST_CASE("a second-version quota counts where both versions are mounted") {
  const CgroupTree tree;
  tree.write("unified/jobs/cpu.max", "500000 100000\n");
  CHECK(tree.cores_for("4:memory:/\n0::/jobs/train\n") == 5);
}
#endif

TEST_CASE("an instruction set that the machine lacks is refused") {
  const InstructionSet before = instruction_set();
  const InstructionSet foreign = is_supported(InstructionSet::neon) ? InstructionSet::avx2 : InstructionSet::neon;
  CHECK_THROWS_AS(set_instruction_set(foreign), DeviceError);
  CHECK(instruction_set() == before);
  CHECK(is_supported(before));
}

}  // namespace
}  // namespace sampan::detail
