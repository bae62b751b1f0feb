// See cgroups(7) for the two versions, and proc(5) for the files.
#include "lower/host/quota.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 2 * PATH_MAX };

static FILE *open_in(const char *folder, const char *name) {
  char path[PATH_MAX];
  return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

// The file's number at that position, from 0. It is 0 if there is none, or if it is "max".
static long long read_number(const char *folder, const char *name, int position) {
  char line[64] = "", *rest = line;
  FILE *file = open_in(folder, name);
  if (!file) return 0;
  if (!fgets(line, sizeof line, file)) *line = '\0';
  fclose(file);
  while (position--) strsep(&rest, " ");
  return rest ? strtoll(rest, NULL, 10) : 0;
}

static int quota_of(const char *group, bool is_v2) {
  long long quota = read_number(group, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
  if (quota <= 0) return 0;
  long long period = read_number(group, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
  return period > 0 && quota / period < INT_MAX ? (int)((quota - 1) / period + 1) : 0;
}

static int tighter(int a, int b) { return a && (!b || a < b) ? a : b; }

static bool lists_cpu(char *list) {
  for (const char *item; (item = strsep(&list, ",\n"));) {
    if (strcmp(item, "cpu") == 0) return true;
  }
  return false;
}

// mountinfo writes a blank or a backslash as three octal digits.
static char *unescape(char *path) {
  char *out = path;
  for (const char *at = path; *at; at++) {
    bool is_escape = *at == '\\' && strspn(at + 1, "01234567") >= 3;
    *out++ = (char)(is_escape ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + at[3] - '0' : *at);
    if (is_escape) at += 3;
  }
  *out = '\0';
  return path;
}

// A mount shows the groups below its `root`, which in a container is the container's own group.
static int quota_in_mount(const char *root, const char *mount, const char *group, bool is_v2) {
  size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
  if (strncmp(group, root, hidden) != 0 || (group[hidden] && group[hidden] != '/')) return 0;
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s%s", mount, group + hidden) >= PATH_MAX) return 0;
  int cpus = quota_of(path, is_v2);
  for (char *slash; (slash = strrchr(path + strlen(mount), '/'));) {
    *slash = '\0';
    cpus = tighter(cpus, quota_of(path, is_v2));
  }
  return cpus;
}

// A line is: id parent device root mount options [tags] - type source options
static int quota_of_group(const char *folder, const char *group, bool is_v2) {
  FILE *mounts = open_in(folder, "mountinfo");
  if (!mounts) return 0;
  int cpus = 0;
  for (char line[LONGEST_LINE]; fgets(line, sizeof line, mounts);) {
    const char *type = strstr(line, is_v2 ? " - cgroup2 " : " - cgroup ");
    if (!type || (!is_v2 && !lists_cpu(strrchr(type, ' ') + 1))) continue;
    char *fields[5], *rest = line;
    for (int i = 0; i < 5; i++) fields[i] = strsep(&rest, " ");
    if (rest)
      cpus = tighter(cpus, quota_in_mount(unescape(fields[3]), unescape(fields[4]), group, is_v2));
  }
  fclose(mounts);
  return cpus;
}

// A line is id:controllers:group, and version 2 lists no controllers.
int sp_cgroup_cpus(const char *folder) {
  FILE *groups = open_in(folder, "cgroup");
  if (!groups) return 0;
  int cpus = 0;
  for (char line[LONGEST_LINE]; fgets(line, sizeof line, groups);) {
    char *group = line;
    line[strcspn(line, "\n")] = '\0';
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (!group) continue;
    bool is_v2 = !*controllers;
    if (is_v2 || lists_cpu(controllers)) cpus = tighter(cpus, quota_of_group(folder, group, is_v2));
  }
  fclose(groups);
  return cpus;
}

int sp_usable_cpus(void) {
  cpu_set_t allowed[8];  // One holds 1,024 CPUs, and the call fails if the machine has more.
  int cpus =
      sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
  return tighter(cpus, sp_cgroup_cpus("/proc/self"));
}
