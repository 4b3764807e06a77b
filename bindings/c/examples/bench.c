// `wavelift bench` through the C interface: bench TARGET FILE...
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>

#include <wavelift.h>

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
    static char source[1 << 24];
    for (int i = 2; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        if (!file) return perror(argv[i]), 1;
        size_t size = fread(source, 1, sizeof source, file);
        fclose(file);
        double least = 1e30;
        for (int run = 0; run < 500; run++) {
            wavelift_code_object *object;
            double start = microseconds();
            wavelift_error *error = wavelift_compile(source, size, argv[1], NULL, &object);
            wavelift_code_object_free(object);
            double time = microseconds() - start;
            if (error) return fprintf(stderr, "%s: %s\n", argv[i], error->text), 1;
            least = time < least ? time : least;
        }
        printf("%s\t%.1f\n", argv[i], least);
    }
}
