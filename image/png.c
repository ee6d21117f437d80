/* PNG, through libpng. It reports an error by a longjmp, so each function that sets one holds nothing itself. */
#include <png.h>

#include "picture.h"

static void fail(png_structp png, const char *message) {
    mk_fail(png_get_error_ptr(png), "libpng: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) {
    (void)png, (void)message;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t size) {
    if (fread(bytes, 1, size, png_get_io_ptr(png)) != size) png_error(png, "the file ends too soon");
}

static void use_host_order(png_structp png) {
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) png_set_swap(png);
}

static bool decode(png_structp png, png_infop info, mk_picture *picture, int *orientation, mk_error *error) {
    if (setjmp(png_jmpbuf(png))) return mk_error_prefix(error, "the PNG file is damaged; ");
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours has the clearer message */
    png_read_info(png, info);
    picture->height = png_get_image_height(png, info);
    picture->width = png_get_image_width(png, info);
    if (!mk_picture_check_size(picture->height, picture->width, error)) return false;
    png_set_expand(png); /* a palette, a transparent colour, and fewer than 8 bits */
    use_host_order(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    picture->channels = png_get_channels(png, info);
    picture->sample_size = png_get_bit_depth(png, info) / 8;
    if (!mk_picture_allocate(picture, error)) return false;
    for (int pass = 0; pass < passes; pass++)
        for (size_t row = 0; row < picture->height; row++) png_read_row(png, mk_picture_row(picture, row), NULL);
    png_read_end(png, info);
    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(png, info, &size, &exif)) *orientation = mk_exif_orientation(exif, size);
    return true;
}

bool mk_png_read(FILE *file, mk_picture *picture, int *orientation, mk_error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, file, read_bytes);
    bool ok = info ? decode(png, info, picture, orientation, error) : mk_fail_memory(error, "not enough memory");
    png_destroy_read_struct(&png, &info, NULL);
    return ok;
}

static bool encode(png_structp png, png_infop info, const mk_picture *picture) {
    static const int kinds[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    if (setjmp(png_jmpbuf(png))) return false;
    png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height, (int)picture->sample_size * 8,
                 kinds[picture->channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    use_host_order(png);
    for (size_t row = 0; row < picture->height; row++) png_write_row(png, mk_picture_row(picture, row));
    png_write_end(png, NULL);
    return true;
}

bool mk_png_write(FILE *file, const mk_picture *picture, mk_error *error) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, error, fail, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    bool ok = info ? encode(png, info, picture) : mk_fail_memory(error, "not enough memory");
    png_destroy_write_struct(&png, &info);
    return ok;
}
