#include "picture.h"

#include <string.h>

#include "base/memory.h"

enum { MOST_PIXELS = 1 << 28, LONGEST_SIDE = 1000000 };

bool mk_picture_check_size(size_t height, size_t width, mk_error *error) {
    if (!height || !width) return mk_fail(error, "a picture cannot be empty");
    return (height <= LONGEST_SIDE && width <= LONGEST_SIDE && height * width <= MOST_PIXELS) ||
           mk_fail(error, "%zu rows of %zu pixels are over the limit: 2^28 pixels, and %d to a side", height, width,
                   LONGEST_SIDE);
}

bool mk_picture_allocate(mk_picture *picture, mk_error *error) {
    return mk_picture_check_size(picture->height, picture->width, error) &&
           (picture->samples = mk_allocate(picture->height * mk_row_size(picture), error));
}

typedef struct {
    const unsigned char *bytes;
    size_t size;
} tiff;

/* 0 past the end. */
static size_t number_at(tiff data, size_t offset, size_t length) {
    size_t number = 0;
    if (offset + length > data.size) return 0;
    for (size_t i = 0; i < length; i++)
        number = number << 8 | data.bytes[offset + (*data.bytes == 'M' ? i : length - 1 - i)];
    return number;
}

int mk_exif_orientation(const unsigned char *exif, size_t size) {
    enum { TIFF_MAGIC = 42, ORIENTATION_TAG = 0x112, ENTRY_SIZE = 12, LONG_TYPE = 4 };
    tiff data = {exif, size};
    size_t directory = number_at(data, 4, 4);
    size_t count = number_at(data, 2, 2) == TIFF_MAGIC ? number_at(data, directory, 2) : 0;
    for (size_t entry = directory + 2; count--; entry += ENTRY_SIZE) {
        if (number_at(data, entry, 2) != ORIENTATION_TAG) continue;
        size_t value = number_at(data, entry + 8, number_at(data, entry + 2, 2) == LONG_TYPE ? 4 : 2);
        if (value >= 1 && value <= 8) return (int)value;
    }
    return 1;
}

/* Grey is BT.601's luma, as in a JPEG file. */
static void convert_pixel(const unsigned char *from, size_t had, unsigned char *to, size_t wanted, size_t size) {
    uint16_t old[4] = {0};
    for (size_t i = 0; i < had; i++)
        if (size == 1)
            old[i] = from[i];
        else
            memcpy(&old[i], from + 2 * i, 2);
    uint16_t red = old[0], green = old[had > 2 ? 1 : 0], blue = old[had > 2 ? 2 : 0];
    uint16_t samples[4] = {wanted > 2 ? red : (uint16_t)((299 * red + 587 * green + 114 * blue + 500) / 1000), green,
                           blue};
    if (wanted % 2 == 0) samples[wanted - 1] = had % 2 ? UINT16_MAX : old[had - 1];
    for (size_t i = 0; i < wanted; i++)
        if (size == 1)
            to[i] = (unsigned char)samples[i];
        else
            memcpy(to + 2 * i, &samples[i], 2);
}

bool mk_picture_arrange(mk_picture *picture, int orientation, size_t channels, mk_error *error) {
    enum { BAND = 64 }; /* columns at a time, so that a transposition stays in the cache */
    if (!channels) channels = picture->channels;
    if (orientation == 1 && channels == picture->channels) return true;
    /* The flips are of the stored picture. */
    bool transposes = orientation >= 5;
    bool flips_columns = orientation == 2 || orientation == 3 || orientation >= 7;
    bool flips_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    size_t height = picture->height, width = picture->width, size = picture->sample_size;
    mk_picture arranged = {transposes ? width : height, transposes ? height : width, channels, size, NULL};
    if (!mk_picture_allocate(&arranged, error)) return false;
    size_t band = transposes ? BAND : width;
    for (size_t first = 0; first < width; first += band)
        for (size_t row = 0; row < height; row++)
            for (size_t column = first; column < MK_MIN(first + band, width); column++) {
                size_t y = flips_rows ? height - 1 - row : row, x = flips_columns ? width - 1 - column : column;
                convert_pixel(mk_picture_row(picture, row) + column * picture->channels * size, picture->channels,
                              mk_picture_row(&arranged, transposes ? x : y) + (transposes ? y : x) * channels * size,
                              channels, size);
            }
    mk_free(picture->samples);
    *picture = arranged;
    return true;
}
