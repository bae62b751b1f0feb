#include <sched.h>
#include <string.h>

#include "base/context.h"
#include "lower/host/quota.h"
#include "tests/support/support.h"

// Each case has a folder that stands for /proc/self, with a mount at `a b`.
#define V2 "30 1 0:26 %s %s/a\\040b rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define V1(options) "31 1 0:27 %s %s/a\\040b rw - cgroup cgroup " options "\n"
#define V1_QUOTA "echo 250000 >cpu.cfs_quota_us; echo 100000 >cpu.cfs_period_us"

static const struct {
  const char *groups, *mount, *root, *steps;
  int cpus;
} cases[] = {
    {"0::/\n", V2, "/", "echo 'max 100000' >cpu.max", 0},
    {"0::/\n", V2, "/", "echo '150000 100000' >cpu.max", 2},
    {"0::/\n", V2, "/", "echo '1000 100000' >cpu.max", 1},
    {"0::/p/c\n", V2, "/", "mkdir -p p/c; echo '300 100' >p/cpu.max; echo '800 100' >p/c/cpu.max",
     3},
    {"0::/p/c\n", V2, "/", "mkdir -p p/c p/d; echo '100 100' >p/d/cpu.max", 0},
    {"3:cpuset:/\n2:cpu,cpuacct:/docker/1\n0::/\n", V1("rw,cpu,cpuacct"), "/docker/1", V1_QUOTA, 3},
    {"2:cpu:/docker/12\n", V1("rw,cpu"), "/docker/1", V1_QUOTA, 0},
    {"2:cpu:/\n", V1("rw,cpuset"), "/", V1_QUOTA, 0},
    {"2:cpu:/\n", V1("rw,cpu"), "/", "echo -1 >cpu.cfs_quota_us; echo 100000 >cpu.cfs_period_us",
     0},
    {"nonsense\n", V2, "/", "true", 0},
};

Test(quota, is_the_tightest_of_a_group_and_its_ancestors) {
  const char *folder = scratch_path("");
  for (int i = 0; i < SP_COUNT(cases); i++) {
    const char *mounts = text_of(cases[i].mount, cases[i].root, folder);
    write_scratch_file("cgroup", cases[i].groups, strlen(cases[i].groups));
    write_scratch_file("mountinfo", mounts, strlen(mounts));
    cr_assert_eq(system(text_of("cd '%s' && rm -rf 'a b' && mkdir 'a b' && cd 'a b' && %s", folder,
                                cases[i].steps)),
                 0);
    cr_expect_eq(sp_cgroup_cpus(folder), cases[i].cpus, "case %d", i);
  }
  cr_expect_eq(sp_cgroup_cpus(scratch_path("missing")), 0);
}

Test(quota, follows_the_affinity_mask) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET((size_t)sched_getcpu(), &one);
  cr_assert_eq(sched_setaffinity(0, sizeof one, &one), 0);
  cr_expect_eq(sp_usable_cpus(), 1);
}
