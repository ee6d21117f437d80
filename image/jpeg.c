/* JPEG, through libjpeg. It reports an error by a longjmp, so each function that sets one holds nothing itself. */
#include "picture.h"

/* These need <stdio.h> first. */
#include <jerror.h>
#include <jpeglib.h>
#include <setjmp.h>
#include <string.h>

typedef struct {
    struct jpeg_error_mgr manager;
    jmp_buf escape;
    mk_error *error;
} reporter;

static void fail(j_common_ptr codec) {
    reporter *own = (reporter *)codec->err;
    char message[JMSG_LENGTH_MAX];
    own->manager.format_message(codec, message);
    mk_fail(own->error, "libjpeg: %s", message);
    longjmp(own->escape, 1);
}

/* After most warnings libjpeg would go on, and make up the pixels. These few lose none. */
static void weigh_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
        code != JWRN_NOT_SEQUENTIAL)
        fail(codec);
}

static struct jpeg_error_mgr *report_to(reporter *own, mk_error *error) {
    jpeg_std_error(&own->manager);
    own->manager.error_exit = fail;
    own->manager.emit_message = weigh_message;
    own->error = error;
    return &own->manager;
}

static int orientation_of(const struct jpeg_decompress_struct *codec) {
    static const char label[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = codec->marker_list; marker; marker = marker->next)
        if (marker->data_length > sizeof label && !memcmp(marker->data, label, sizeof label))
            return mk_exif_orientation(marker->data + sizeof label, marker->data_length - sizeof label);
    return 1;
}

/* In place. Adobe's files hold how much light each ink leaves, and others how much it takes. */
static void inks_to_colours(mk_picture *picture, bool is_adobe) {
    unsigned flip = is_adobe ? 0 : 255;
    for (size_t pixel = 0; pixel < picture->height * picture->width; pixel++) {
        const unsigned char *inks = picture->samples + 4 * pixel;
        unsigned light = inks[3] ^ flip;
        for (size_t i = 0; i < 3; i++)
            picture->samples[3 * pixel + i] = (unsigned char)(((inks[i] ^ flip) * light + 127) / 255);
    }
    picture->channels = 3;
}

static bool decode(struct jpeg_decompress_struct *codec, FILE *file, mk_picture *picture, int *orientation) {
    reporter *own = (reporter *)codec->err;
    if (setjmp(own->escape)) return mk_error_prefix(own->error, "the JPEG file is damaged or of a rare kind; ");
    jpeg_create_decompress(codec);
    jpeg_stdio_src(codec, file);
    jpeg_save_markers(codec, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(codec, TRUE);
    *orientation = orientation_of(codec);
    if (codec->out_color_space == JCS_UNKNOWN)
        return mk_fail(own->error, "the JPEG file has %d channels of no known meaning", codec->num_components);
    *picture = (mk_picture){codec->image_height, codec->image_width, (size_t)codec->num_components, 1, NULL};
    if (!mk_picture_allocate(picture, own->error)) return false;
    jpeg_start_decompress(codec);
    for (size_t row = 0; row < picture->height; row++)
        jpeg_read_scanlines(codec, &(JSAMPROW){mk_picture_row(picture, row)}, 1);
    if (codec->out_color_space == JCS_CMYK) inks_to_colours(picture, codec->saw_Adobe_marker);
    return true;
}

bool mk_jpeg_read(FILE *file, mk_picture *picture, int *orientation, mk_error *error) {
    reporter own;
    struct jpeg_decompress_struct codec = {.err = report_to(&own, error)};
    bool ok = decode(&codec, file, picture, orientation);
    jpeg_destroy_decompress(&codec);
    return ok;
}

static bool encode(struct jpeg_compress_struct *codec, FILE *file, const mk_picture *picture, int quality) {
    enum { FULL_COLOUR_QUALITY = 90 }; /* from here up, colour keeps its whole resolution */
    if (setjmp(((reporter *)codec->err)->escape)) return false;
    jpeg_create_compress(codec);
    jpeg_stdio_dest(codec, file);
    codec->image_height = (JDIMENSION)picture->height;
    codec->image_width = (JDIMENSION)picture->width;
    codec->input_components = (int)picture->channels;
    codec->in_color_space = picture->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(codec);
    jpeg_set_quality(codec, quality, TRUE);
    if (quality >= FULL_COLOUR_QUALITY) codec->comp_info[0].h_samp_factor = codec->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(codec, TRUE);
    for (size_t row = 0; row < picture->height; row++)
        jpeg_write_scanlines(codec, &(JSAMPROW){mk_picture_row(picture, row)}, 1);
    jpeg_finish_compress(codec);
    return true;
}

bool mk_jpeg_write(FILE *file, const mk_picture *picture, int quality, mk_error *error) {
    reporter own;
    struct jpeg_compress_struct codec = {.err = report_to(&own, error)};
    bool ok = encode(&codec, file, picture, quality);
    jpeg_destroy_compress(&codec);
    return ok;
}
