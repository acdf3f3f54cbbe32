/* FLUSH: drops whole variants. */
#include "catalog.h"
#include "log.h"
#include "request.h"
#include "text.h"
#include "variant_tasks.h"

struct flush {
    size_t pending;
    size_t dropped;
    struct failure result;
};

static void one_done(void *context, status_t status) {
    struct request *request = context;
    struct flush *flush = request->state;
    if (status != ST_OK)
        failure_save(&flush->result, status);
    if (--flush->pending)
        return;
    if (flush->result.code == ST_OK)
        request_reply(request, &(struct message){.count = flush->dropped});
    else if (flush->dropped && flush->result.code == ST_DENIED)
        request_fail(request, fail(ST_DENIED, "dropped %zu of its variants, but another is left: %s",
                                   flush->dropped, flush->result.text));
    else
        request_fail(request, failure_restore(&flush->result));
}

static status_t drop(struct request *request, struct variant *variant) {
    struct flush *flush = request->state;
    uid_t uid = request->peer->uid;
    /* Another user's job may have just opened the name anew, which leaves nothing to drop. */
    if ((request->message->all || !(variant_exists(variant) || variant->draft)) &&
        !variant_may_change(variant, uid))
        return ST_OK;
    TRY(variant_check_change(variant, uid));
    log_line(LOG_INFO, "uid %u flushes %s@%s", uid, QUOTE_TEXT(variant->identity.name),
             variant->identity.fingerprint);
    bool existed = variant_is_listed(variant);
    TRY(variant_drop(variant, one_done, request));
    flush->pending++;
    flush->dropped += existed;
    return ST_OK;
}

status_t handle_flush(struct request *request) {
    const struct message *message = request->message;
    struct variant *variant;
    /* A name alone means all its variants, but part of a fingerprint has to pick one. */
    if (message->fingerprint.size &&
        catalog_resolve(request->core, message->name, message->fingerprint, &variant) == ST_AMBIGUOUS)
        return ST_AMBIGUOUS;
    struct flush *flush = request_state(request, sizeof *flush, NULL);
    if (!flush)
        return fail_memory();
    flush->pending = 1;
    struct variant *next;
    for (variant = TAILQ_FIRST(&request->core->variants); variant; variant = next) {
        next = TAILQ_NEXT(variant, link);
        status_t status = message->all || catalog_matches(variant, message->name, message->fingerprint)
                              ? drop(request, variant)
                              : ST_OK;
        if (status != ST_OK)
            failure_save(&flush->result, status);
    }
    one_done(request, ST_OK);
    return ST_OK;
}
