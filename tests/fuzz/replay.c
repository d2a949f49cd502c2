/* Stands in for libFuzzer in other builds: runs the target once on each file named. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "input.h"

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    for (int at = 1; at < argc; at++) {
        fprintf(stderr, "Running: %s\n", argv[at]);
        struct stat status;
        AUTO_CLOSE int fd = open(argv[at], O_RDONLY | O_CLOEXEC);
        CHECK(fd >= 0 && fstat(fd, &status) == 0);
        AUTO_FREE uint8_t *data = malloc(status.st_size);
        CHECK(data && read(fd, data, status.st_size) == status.st_size);
        LLVMFuzzerTestOneInput(data, status.st_size);
    }
    return 0;
}
