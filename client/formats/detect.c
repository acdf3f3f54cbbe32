#include "detect.h"

#include <dirent.h>
#include <sys/stat.h>

#include "lines.h"
#include "pack.h"
#include "stream.h"
#include "text.h"

enum { FOLDER, PLAIN_FOLDER, PACK, ARK, SCP, TEXT_INT, ESPNET, INDEX, LABELS, SAFETENSORS };

static const struct format formats[] = {
    [FOLDER] = {"npy", ".npy .npz .pt .pth ", folder_read, folder_write},
    [PLAIN_FOLDER] = {"plain", "", folder_read_plainly, NULL},
    [PACK] = {"pack", ".pack ", NULL, NULL},
    [ARK] = {"ark", ".ark ", kaldi_ark_read, kaldi_ark_write},
    [SCP] = {"scp", ".scp ", scp_read, kaldi_ark_write},
    [TEXT_INT] = {"text_int", "", text_int_read, NULL},
    [ESPNET] = {"espnet", ".json ", espnet_json_read, NULL},
    [INDEX] = {"idx", ".idx .bin ", fairseq_index_read, NULL},
    [LABELS] = {"labels", ".km .ltr .wrd .phn ", fairseq_labels_read, NULL},
    [SAFETENSORS] = {"safetensors", ".safetensors ", safetensors_read, safetensors_write},
};

static const struct format *by_suffix(const char *suffix) {
    for (size_t i = 0; *suffix && i < COUNT_OF(formats); i++)
        if (strcasestr(formats[i].suffixes, FORMAT("%s ", suffix)))
            return &formats[i];
    return NULL;
}

static bool can_write(const struct format *format) {
    return format->write || format_is_pack(format);
}

static status_t by_name(const char *name, bool writing, const struct format **format) {
    *format = NULL;
    SCOPED_BUFFER known = {0};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(formats[i].name, name) == 0)
            *format = &formats[i];
        if (!writing || can_write(&formats[i]))
            buffer_printf(&known, "%s%s", known.size ? ", " : "", formats[i].name);
    }
    if (*format && (!writing || can_write(*format)))
        return ST_OK;
    return fail(ST_BAD_ARGUMENT, "--format takes one of %s; not %s", buffer_text(&known), QUOTE_TEXT(name));
}

static const struct format *by_magic(struct slice start) {
    if (slice_starts_with(start, slice_of_text(PACK_MAGIC)))
        return &formats[PACK];
    if (slice_starts_with(start, slice_of_text("\x93NUMPY")))
        return &formats[FOLDER];
    if (start.size > 8 && start.data[8] == '{' && load_le(start.data, 8) >> 32 == 0)
        return &formats[SAFETENSORS];
    const uint8_t *space = memchr(start.data, ' ', start.size);
    bool is_binary_ark =
        space && slice_starts_with(slice_after(start, (size_t)(space - start.data)), slice_of(" \0B", 3));
    return is_binary_ark ? &formats[ARK] : NULL;
}

static status_t judge_line(void *context, const struct lines *lines, struct slice line) {
    (void)lines;
    const struct format **format = (const struct format **)context;
    struct slice key = take_word(&line);
    SCOPED_BUFFER integers = {0};
    if (slice_starts_with(key, slice_of_text("{")))
        *format = &formats[ESPNET];
    else if (line.size == 0)
        return ST_OK;
    else if (line.data[0] == '[')
        *format = &formats[ARK];
    else if (append_integers(&integers, line, sizeof(int64_t)) == ST_OK)
        *format = &formats[TEXT_INT];
    else if (memmem(line.data, line.size, ".ark:", 5) || memmem(line.data, line.size, ".npy", 4))
        *format = &formats[SCP];
    return ST_MISS;
}

static status_t by_contents(const char *path, const struct format **format) {
    FILE *file;
    TRY(stream_open(path, &file));
    uint8_t start[4096];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    if (slice_starts_with(slice_of(start, size), slice_of_text("\x1f\x8b")))
        return fail(ST_BAD_VALUE, "it is compressed with gzip; unpack it with gunzip first");
    *format = by_magic(slice_of(start, size));
    status_t status = *format ? ST_OK : lines_each(path, judge_line, (void *)format);
    if (status != ST_OK)
        return fail(status, "its format is not recognised: %s", failure_text());
    return *format ? ST_OK : fail(ST_BAD_VALUE, "its format is not recognised; name it with --format");
}

static status_t by_listing(const char *path, const struct format **format) {
    bool packs = false;
    bool arrays = false;
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        packs |= pack_is_named(entry->d_name);
        arrays |= entry->d_name[0] != '.' && by_suffix(path_suffix(entry->d_name)) == &formats[FOLDER];
    }
    if (listing)
        closedir(listing);
    *format = &formats[packs ? PACK : FOLDER];
    return packs && arrays ? fail(ST_BAD_VALUE,
                                  "it holds both packs and arrays; choose with --format pack or --format npy")
                           : ST_OK;
}

status_t format_to_read(const char *name, const char *path, const struct format **format) {
    if (name)
        return by_name(name, false, format);
    struct stat found = {0};
    if (strcmp(path, "-") != 0 && stat(path, &found) != 0)
        return fail_errno("cannot open it");
    if (S_ISDIR(found.st_mode))
        return by_listing(path, format);
    if (!(*format = by_suffix(path_suffix(path))) && !S_ISREG(found.st_mode))
        *format = &formats[PACK];
    return *format ? ST_OK : by_contents(path, format);
}

bool format_is_foreign(const char *path) {
    static const char suffixes[] = ".parquet .tar .tgz .gz .zip .arrow .h5 .hdf5 .csv .tsv .jsonl .pkl ";
    return *path_suffix(path) && strcasestr(suffixes, FORMAT("%s ", path_suffix(path)));
}

status_t format_to_write(const char *name, const char *path, const struct format **format) {
    if (name)
        return by_name(name, true, format);
    *format = strcmp(path, "-") == 0 ? &formats[PACK] : by_suffix(path_suffix(path));
    if (*format && (*format == &formats[FOLDER] || !can_write(*format)))
        return fail(
            ST_BAD_ARGUMENT,
            "export writes a folder, or a file that ends in .pack, .safetensors, .ark or .scp; not %s",
            QUOTE_TEXT(path));
    *format = *format ? *format : &formats[FOLDER];
    return ST_OK;
}
