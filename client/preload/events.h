/* What a process of an --exec command did with a path. */
#pragma once

#define EVENTS_VARIABLE "PHONOCACHE_READS"

enum event {
    EVENT_READ = 'a',
    EVENT_WRITTEN,
    EVENT_UPDATED, /* opened for both */
    EVENT_ASKED,
    EVENT_MISSING,
    EVENT_LISTED,
    EVENT_RUN,
};
