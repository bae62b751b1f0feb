// How many CPUs this process may keep busy.
#pragma once

// The CPUs in the calling thread's affinity mask, or the cgroup's quota rounded up if that is less.
int sp_usable_cpus(void);

// The least CPU quota of the process's cgroups and their ancestors, rounded up, or 0 for none. It
// reads the files `cgroup` and `mountinfo` in `folder`, which is /proc/self.
int sp_cgroup_cpus(const char *folder);
