/* Pictures in host memory, and their files. This folder is a module of its own, so that only a program that uses
 * `mk.image` loads libpng and libjpeg. */
#ifndef MK_IMAGE_PICTURE_H
#define MK_IMAGE_PICTURE_H

#include <stdio.h>

#include "base/text.h"

/* Rows from the top with no gaps. The channels are grey or red, green and blue, and then perhaps alpha. */
typedef struct {
    size_t height, width, channels;
    size_t sample_size; /* 1 or 2 bytes, in the host's order */
    unsigned char *samples;
} mk_picture;

static inline size_t mk_row_size(const mk_picture *picture) {
    return picture->width * picture->channels * picture->sample_size;
}

static inline unsigned char *mk_picture_row(const mk_picture *picture, size_t row) {
    return picture->samples + row * mk_row_size(picture);
}

/* Fails on an empty picture, and on one over the size limit. */
bool mk_picture_check_size(size_t height, size_t width, mk_error *error);
/* Gives `samples` room for the sizes. The caller frees them, after a later failure too. */
bool mk_picture_allocate(mk_picture *picture, mk_error *error);
/* The orientation, 1 to 8, in EXIF data from its TIFF header on. 1, which is upright, if it has none. */
int mk_exif_orientation(const unsigned char *exif, size_t size);
/* Turns it upright and gives it this many channels, or with 0 keeps its own. */
bool mk_picture_arrange(mk_picture *picture, int orientation, size_t channels, mk_error *error);

bool mk_png_read(FILE *file, mk_picture *picture, int *orientation, mk_error *error);
bool mk_jpeg_read(FILE *file, mk_picture *picture, int *orientation, mk_error *error);
bool mk_png_write(FILE *file, const mk_picture *picture, mk_error *error);
/* Takes one or three channels of one byte. */
bool mk_jpeg_write(FILE *file, const mk_picture *picture, int quality, mk_error *error);

#endif
