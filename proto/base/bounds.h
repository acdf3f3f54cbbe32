/* The stated limits. docs/internals/protocol.md lists them for users. */
#pragma once

#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

#define MAX_NAME_SIZE 255
#define MAX_KEY_SIZE 4096
#define MAX_CONFIG_SIZE MIB
#define MAX_DIMENSIONS 8
/* Containers inside containers, in a value or a config. */
#define MAX_DEPTH 32
/* Keys or records in one request. */
#define MAX_BATCH 4096
#define MAX_MESSAGE_SIZE (4 * MIB)
#define MAX_DATASETS 1024

/* The limit on a value's array bytes and description. A daemon's is an option, up to the ceiling. */
#define DEFAULT_MAX_VALUE_SIZE (256 * MIB)
#define CEILING_VALUE_SIZE (2 * GIB)
/* What a record may add to its value: key, source and checksums. */
#define MAX_RECORD_OVERHEAD MIB

/* A batch of records ends once it passes this size, in either direction. */
#define BATCH_BYTES (4 * MIB)
