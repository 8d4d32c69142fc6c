sources = files(
  'limits.c',
  'limits/census.c',
  'limits/cgroup.c',
  'limits/cgroup_v1.c',
  'limits/cgroup_v2.c',
  'limits/delegation.c',
  'limits/footprint.c',
  'limits/locate.c',
  'limits/systemd.c',
  'limits/throttle.c',
  'limits/watchdog.c',
  'reads.c',
)
