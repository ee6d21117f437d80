/* Prints one result: the least that a new process can do. */
#include <stdio.h>
#include <stdlib.h>

#include "floor.h"

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s DEVICE_NAME FOLDER\n", argv[0]);
        return EXIT_FAILURE;
    }
    floor_open(argv[1], argv[2]);
    floor_launch(2);
    printf("%.1f\n", floor_first_y());
    return EXIT_SUCCESS;
}
