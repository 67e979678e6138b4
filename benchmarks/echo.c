/* The least that a UDP server can do: echo PORT */

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    struct sockaddr_in address = {.sin_family = AF_INET};
    char datagram[2048];
    int sock = socket(AF_INET, SOCK_DGRAM, 0);

    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address.sin_port = htons(argc > 1 ? atoi(argv[1]) : 0);
    if (bind(sock, (struct sockaddr *)&address, sizeof address) < 0) {
        perror("bind");
        return 1;
    }
    puts("ready");
    fflush(stdout);
    for (;;) {
        socklen_t length = sizeof address;
        struct sockaddr *peer = (struct sockaddr *)&address;
        ssize_t size = recvfrom(sock, datagram, sizeof datagram, 0, peer, &length);
        if (size >= 0)
            sendto(sock, datagram, size, 0, peer, length);
    }
}
