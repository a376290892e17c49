// Preloaded into a daemon, this moves the system's clock by the seconds that the file `offset` holds at that moment.
// libfaketime does the same, but it allocates while jemalloc is starting, and the two deadlock.

#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (result != 0 || clock != CLOCK_REALTIME) {
        return result;
    }
    char text[32] = {0};
    int file = open("offset", O_RDONLY);
    if (read(file, text, sizeof text - 1) > 0) {
        time->tv_sec += atol(text);
    }
    close(file);
    return 0;
}
