/*
 * The least that a relay can do: forward PAIRS
 *
 * It prints two ports for each pair. Each port takes its first sender for its peer,
 * and whatever else arrives there leaves from the other port for that port's peer.
 */

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

struct side {
    int sock;
    struct sockaddr_in peer;
};

int main(int argc, char **argv) {
    int count = 2 * (argc > 1 ? atoi(argv[1]) : 1), epoll = epoll_create1(0);
    struct side *sides = calloc(count, sizeof *sides);
    struct epoll_event events[64];
    struct sockaddr_in address;
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    char datagram[2048];

    for (int i = 0; i < count; i++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u32 = i};
        address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
        sides[i].sock = socket(AF_INET, SOCK_DGRAM, 0);
        if (bind(sides[i].sock, any, length) < 0) {
            perror("bind");
            return 1;
        }
        getsockname(sides[i].sock, any, &length);
        epoll_ctl(epoll, EPOLL_CTL_ADD, sides[i].sock, &event);
        printf("%d ", ntohs(address.sin_port));
    }
    puts("ready");
    fflush(stdout);
    for (;;) {
        for (int n = epoll_wait(epoll, events, 64, -1); n-- > 0;) {
            struct side *from = &sides[events[n].data.u32];
            struct side *to = &sides[events[n].data.u32 ^ 1];
            ssize_t size = recvfrom(from->sock, datagram, sizeof datagram, 0, any, &length);
            if (!from->peer.sin_port)
                from->peer = address;
            else if (size >= 0)
                sendto(to->sock, datagram, size, 0, (struct sockaddr *)&to->peer, length);
        }
    }
}
