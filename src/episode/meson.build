sources = files(
  'limits.c',
  'limits/cgroup.c',
  'limits/cgroup_v1.c',
  'limits/locate.c',
  'reads.c',
)
