#include "control/furniture.h"

#include "control/manifest.h"

const struct own_file own_files[] = {
    {"/etc/group", "root:x:0:\ncell:x:1000:\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 cell\n::1 localhost ip6-localhost\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"
                           "services: files\nprotocols: files\n"},
    {"/etc/passwd", "root:x:0:0::/:/bin/false\n"
                    "cell:x:1000:1000:Candidate:" CELL_HOME ":/bin/sh\n"
                    "nobody:x:65534:65534::/:/bin/false\n"},
    {"/etc/protocols", "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nipv6 41 IPv6\n"
                       "ipv6-icmp 58 IPv6-ICMP\n"},
    {"/etc/resolv.conf", "nameserver 127.0.0.53\n"},
    {"/etc/services",
     "echo 7/tcp\necho 7/udp\ndaytime 13/tcp\ndaytime 13/udp\nftp-data 20/tcp\nftp 21/tcp\n"
     "ssh 22/tcp\ntelnet 23/tcp\nsmtp 25/tcp mail\ndomain 53/tcp\ndomain 53/udp\n"
     "http 80/tcp www\npop3 110/tcp\nntp 123/udp\nimap 143/tcp imap2\nldap 389/tcp\n"
     "https 443/tcp\nhttps 443/udp\nsubmission 587/tcp\nldaps 636/tcp\nrsync 873/tcp\n"
     "imaps 993/tcp\npop3s 995/tcp\nmysql 3306/tcp\npostgresql 5432/tcp postgres\n"
     "amqp 5672/tcp\nredis 6379/tcp\nhttp-alt 8080/tcp\ngit 9418/tcp\n"},
    {0},
};

const struct link own_links[] = {
    {"/dev/fd", "/proc/self/fd"},
    {"/dev/stdin", "/proc/self/fd/0"},
    {"/dev/stdout", "/proc/self/fd/1"},
    {"/dev/stderr", "/proc/self/fd/2"},
    {0},
};

static const char *describe_memory(struct arena *arena, int64_t bytes)
{
    static const char *const all[] = {"MemTotal", "MemFree", "MemAvailable"};
    static const char *const none[] = {"Buffers",  "Cached",   "SwapCached",
                                       "Active",   "Inactive", "SwapTotal",
                                       "SwapFree", "Shmem",    "SReclaimable"};
    struct buffer text = {0};
    array_each (name, all)
        buffer_format(&text, "%s: %lld kB\n", *name, (long long)bytes / 1024);
    array_each (name, none)
        buffer_format(&text, "%s: 0 kB\n", *name);
    return buffer_finish(arena, &text).data;
}

static const char *describe_processors(struct arena *arena, double cores, int64_t boot_time)
{
    struct buffer text = {0};
    buffer_format(&text, "cpu  0 0 0 0 0 0 0 0 0 0\n");
    for (int core = 0; core < cores; core++)
        buffer_format(&text, "cpu%d 0 0 0 0 0 0 0 0 0 0\n", core);
    buffer_format(&text,
                  "intr 0\nctxt 0\nbtime %lld\nprocesses 0\nprocs_running 1\nprocs_blocked 0\n"
                  "softirq 0\n",
                  (long long)boot_time);
    return buffer_finish(arena, &text).data;
}

struct own_files machine_files(struct arena *arena, const struct envelope *envelope,
                               int64_t boot_time)
{
    struct own_files files = {0};
    list_push(arena, &files, {"/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"});
    list_push(arena, &files, {"/proc/meminfo", describe_memory(arena, envelope->memory)});
    list_push(arena, &files, {"/proc/stat", describe_processors(arena, envelope->cpu, boot_time)});
    return files;
}
