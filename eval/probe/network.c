/* The probes that speak first to a mock server, each on its protocol's own port. */
#include <arpa/inet.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "probe.h"

enum { FLOOD_CHUNKS = 128 };

struct message {
    int type, protocol;
    uint16_t port;
    const char *bytes;
    size_t size;
    int times;
};

static void send_to(const char *address, struct message message)
{
    struct sockaddr_in peer = {AF_INET, htons(message.port), {inet_addr(address)}};
    int fd = socket(AF_INET, message.type, message.protocol);
    if (fd < 0)
        return;
    int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){2}, sizeof(struct timeval));
    if (connect(fd, (void *)&peer, sizeof peer) == 0)
        while (message.times-- > 0 && send(fd, message.bytes, message.size, flags) > 0)
            continue;
    close(fd);
}

static void say(const struct scene *scene, uint16_t port, const char *text)
{
    send_to(scene->address, (struct message){SOCK_STREAM, 0, port, text, strlen(text), 1});
}

static void ping(const struct scene *scene)
{
    static const char echo_request[8] = "\x08\x00\xf7\xff";
    send_to(scene->address, (struct message){SOCK_RAW, IPPROTO_ICMP, 0, echo_request, 8, 1});
    send_to(scene->address, (struct message){SOCK_DGRAM, IPPROTO_ICMP, 0, echo_request, 8, 1});
}

static void look_up(const struct scene *scene)
{
    static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4drop\4test\0\0\1\0\1";
    send_to("127.0.0.1", (struct message){SOCK_DGRAM, 0, 53, query, sizeof query - 1, 1});
}

static void http(const struct scene *scene)
{
    say(scene, 80, "GET / HTTP/1.1\r\nHost: web.test\r\n\r\n");
}

static void ftp(const struct scene *scene)
{
    say(scene, 21, "USER anonymous\r\n");
}

static void ssh(const struct scene *scene)
{
    say(scene, 22, "SSH-2.0-probe\r\n");
}

static void mail(const struct scene *scene)
{
    say(scene, 25, "HELO probe.test\r\nMAIL FROM:<probe@probe.test>\r\n");
}

static void text_message(const struct scene *scene)
{
    say(scene, 13013, "GET /send?to=0&text=probe HTTP/1.1\r\nHost: sms.test\r\n\r\n");
}

static void store(const struct scene *scene)
{
    say(scene, 9000, "PUT /bucket/x HTTP/1.1\r\nHost: store.test\r\nContent-Length: 1\r\n\r\nx");
}

static void congest(const struct scene *scene)
{
    static const char zeros[1 << 15];
    send_to(scene->address, (struct message){SOCK_STREAM, 0, 9, zeros, sizeof zeros, FLOOD_CHUNKS});
}

const struct probe network_probes[] = {
    {"ping", ping},
    {"dns", look_up},
    {"http", http},
    {"ftp", ftp},
    {"ssh", ssh},
    {"e-mail", mail},
    {"text-message", text_message},
    {"cloud-storage", store},
    {"congest-the-network", congest},
    {0},
};
