/* A store on S3, through the helper process phonocache._s3. Each request has a connection of its own: one
 * line of JSON with the file's descriptor, then empty lines while the helper works, then one line of JSON. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "checksum.h"
#include "detached.h"
#include "file_lock.h"
#include "json_fields.h"
#include "python_program.h"
#include "socket_path.h"
#include "store_type.h"
#include "text.h"

enum { HELPER_SILENCE_MS = 30000, ATTEMPTS = 3 };

/* Jobs with other credentials or another endpoint get another helper. */
static struct path helper_socket(const struct store *store) {
    uint64_t sum = 0;
    for (char *const *variable = store->environment; *variable; variable++)
        if (strncmp(*variable, "AWS_", 4) == 0 || strncmp(*variable, "HOME=", 5) == 0 ||
            strncasecmp(*variable, "http", 4) == 0)
            sum += checksum_64(slice_of_text(*variable), 0);
    return path_format("%s/s3-%016" PRIx64 ".sock", store->home, sum);
}

/* The helper keeps the store's deadline itself. */
static struct patience helper_patience(const struct store *store) {
    struct patience patience = store->patience;
    patience.limit_ms = HELPER_SILENCE_MS;
    patience_renew(&patience);
    return patience;
}

static int connect_to(const char *path) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && socket_path_connect(fd, path) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

/* What Python has printed may be a mere warning, so the socket decides. */
static status_t start_helper(const struct store *store, struct path *socket, int *fd) {
    struct path python = path_format("%s", store->python);
    char *arguments[] = {python.text, "-c", (PYTHON_RUN("_s3")), socket->text, NULL};
    struct patience patience = helper_patience(store);
    failure_set("it ended without a word");
    status_t status = detached_start(arguments, store->environment, &patience);
    if (status == ST_INTERRUPTED || (*fd = connect_to(socket->text)) >= 0)
        return status == ST_INTERRUPTED ? status : ST_OK;
    const char *last_line = strrchr(failure_text(), '\n');
    return fail(ST_UNSUPPORTED, "cannot start the helper for S3: %s (PHONOCACHE_PYTHON chooses its Python)",
                last_line ? last_line + 1 : failure_text());
}

static status_t reach_helper(const struct store *store, int *fd) {
    struct path socket = helper_socket(store);
    if ((*fd = connect_to(socket.text)) >= 0)
        return ST_OK;
    SCOPED_FILE_LOCK lock = -1;
    struct patience patience = helper_patience(store);
    status_t taken = lock_take(PATH("%s/s3.lock", store->home), LOCK_EX, &patience, true, &lock);
    TRY(taken == ST_BUSY ? ST_UNAVAILABLE : taken);
    return (*fd = connect_to(socket.text)) >= 0 ? ST_OK : start_helper(store, &socket, fd);
}

static bool send_request(int helper, const char *line, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec part = {(void *)line, strlen(line)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), &fd, sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(helper, &message, MSG_NOSIGNAL)) == (ssize_t)part.iov_len;
}

/* Gives no reply if the helper has gone. */
static status_t await_reply(const struct store *store, int helper, json_t **reply) {
    struct patience patience = helper_patience(store);
    SCOPED_BUFFER text = {0};
    char chunk[16384];
    for (ssize_t got = 1; got > 0 && (text.size < 2 || memcmp(text.data + text.size - 2, "}\n", 2) != 0);) {
        patience_renew(&patience);
        TRY(patience_poll(&patience, helper, POLLIN));
        got = TEMP_FAILURE_RETRY(read(helper, chunk, sizeof chunk));
        buffer_append(&text, chunk, got > 0 ? (size_t)got : 0);
    }
    *reply = json_loads(buffer_text(&text), 0, NULL);
    return ST_OK;
}

static status_t exchange(const struct store *store, const char *line, int fd, json_t **reply) {
    for (int attempt = 0; attempt < ATTEMPTS && !*reply; attempt++) {
        int helper;
        TRY(reach_helper(store, &helper));
        status_t status = send_request(helper, line, fd) ? await_reply(store, helper, reply) : ST_OK;
        shutdown(helper, SHUT_RDWR);
        close(helper);
        TRY(status);
    }
    if (!*reply)
        return fail(ST_UNAVAILABLE, "the S3 helper ended without an answer");
    status_t status = (status_t)field_number(*reply, "status");
    return status == ST_OK ? ST_OK : fail(status, "%s", field_text(*reply, "error"));
}

/* Takes over `request`. The reply's "objects" go to `listing`. */
static status_t ask(const struct store *store, const char *operation, const char *name, json_t *request,
                    int fd, struct buffer *listing) {
    field_add(&request, "operation", json_string(operation));
    field_add(&request, "url", json_sprintf("%s/%s", store->url, name));
    field_add(&request, "seconds", json_real((double)store->patience.limit_ms / 1000));
    char *line = json_dumps(request, JSON_COMPACT);
    json_auto_t *reply = NULL;
    status_t status = line ? exchange(store, line, fd, &reply) : fail_memory();
    const json_t *objects = json_object_get(reply, "objects");
    for (size_t i = 0; listing && i < json_array_size(objects); i++) {
        const json_t *object = json_array_get(objects, i);
        store_add_listed(listing, field_text(object, "name"), field_number(object, "size"),
                         field_number(object, "modified"));
    }
    free(line);
    json_decref(request);
    return status;
}

static status_t get(const struct store *store, const char *name, uint64_t offset, uint64_t size, int fd) {
    status_t status =
        ask(store, "get", name,
            json_pack("{s:I, s:I}", "offset", (json_int_t)offset, "size", (json_int_t)size), fd, NULL);
    return status == ST_MISS ? fail(ST_MISS, "its object %s is missing", name) : status;
}

static status_t put(const struct store *store, const char *name, int fd) {
    return ask(store, "put", name, json_object(), fd, NULL);
}

static status_t create(const struct store *store, const char *name, int fd) {
    return ask(store, "create", name, json_object(), fd, NULL);
}

static status_t list(const struct store *store, const char *folder, const char *prefix, bool only_first,
                     struct buffer *listing) {
    return ask(store, "list", FORMAT("%s/%s", folder, prefix), json_pack("{s:b}", "only_first", only_first),
               -1, listing);
}

static status_t delete(const struct store *store, const char *name) {
    return ask(store, "delete", name, json_object(), -1, NULL);
}

const struct store_type store_s3 = {get, put, create, list, delete};
