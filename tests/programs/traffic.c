/* Writes 10 MB to /dev/null in one region, sends 10 MB to a socket of its own in the next, and does nothing in a third. */
#include <caliper/cali.h>

#include <assert.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

int main(void)
{
    static char block[10000];
    struct sockaddr_in own = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    socklen_t size = sizeof own;
    const int file = open("/dev/null", O_WRONLY), peer = socket(AF_INET, SOCK_DGRAM, 0);
    assert(!bind(peer, (struct sockaddr*) &own, size) && !getsockname(peer, (struct sockaddr*) &own, &size));
    CALI_MARK_BEGIN("write");
    for (int turn = 0; turn < 1000; turn++)
        assert(write(file, block, sizeof block) == sizeof block);
    CALI_MARK_END("write");
    CALI_MARK_BEGIN("send");
    for (int turn = 0; turn < 1000; turn++)
        assert(sendto(peer, block, sizeof block, 0, (struct sockaddr*) &own, size) == sizeof block);
    CALI_MARK_END("send");
    CALI_MARK_BEGIN("idle");
    CALI_MARK_END("idle");
    return 0;
}
