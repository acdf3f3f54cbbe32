#include "placement.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "build_heads.h"
#include "files.h"
#include "lines.h"
#include "scoped_handles.h"

enum { MAX_DEVICES = 1024, MAX_LOCAL_RANKS = 1024 };

/* ---- GPUs. No driver is asked, since that would spoil CUDA for a forked worker. ---- */

static struct slice take_item(struct slice *list) {
    const uint8_t *comma = memchr(list->data, ',', list->size);
    struct slice item = comma ? slice_of(list->data, (size_t)(comma - list->data)) : *list;
    *list = slice_after(*list, item.size + (comma != NULL));
    return take_word(&item);
}

/* CUDA stops at the first entry that names no GPU, such as -1 or SLURM's "NoDevFiles". */
static void list_allowed(const char *allowed, json_t *visible) {
    for (struct slice rest = slice_of_text(allowed); rest.size;) {
        struct slice item = take_item(&rest);
        int64_t number;
        if (!(word_is_integer(item, &number) && number >= 0) &&
            !slice_starts_with(item, slice_of_text("GPU-")) &&
            !slice_starts_with(item, slice_of_text("MIG-")))
            return;
        json_array_append_new(visible, json_stringn((const char *)item.data, item.size));
    }
}

static bool can_open(const char *path) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

/* Of a node in the topology of AMD's driver. A CPU's has the minor number 0, which no file has. */
static bool can_open_node(const char *properties) {
    static const char name[] = "drm_render_minor ";
    SCOPED_BUFFER text = {0};
    const char *field =
        file_read(properties, 1 << 16, &text) == ST_OK ? strstr(buffer_text(&text), name) : NULL;
    return field && can_open(PATH("/dev/dri/renderD%ld", strtol(field + strlen(name), NULL, 10)));
}

static size_t count_files(const char *pattern, bool (*counts)(const char *path)) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += counts(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

/* Both runtimes number from 0 the GPUs that a cgroup lets the process open. ROCm first hides those that
 * $ROCR_VISIBLE_DEVICES leaves out, and numbers the rest anew. Among these it reads $HIP_VISIBLE_DEVICES, or
 * if that is empty $CUDA_VISIBLE_DEVICES. Gives the name of the variable that has set the limit, or NULL. */
static const char *list_visible(json_t *visible) {
    bool is_nvidia = access("/dev/nvidiactl", F_OK) == 0;
    const char *hip = is_nvidia ? NULL : getenv("HIP_VISIBLE_DEVICES");
    const char *limit = hip && *hip ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
    const char *allowed = getenv(limit);
    if (allowed) {
        list_allowed(allowed, visible);
        return limit;
    }
    /* torch takes an empty $HIP_VISIBLE_DEVICES to hide them all. */
    if (hip)
        return "HIP_VISIBLE_DEVICES";
    allowed = is_nvidia ? NULL : getenv("ROCR_VISIBLE_DEVICES");
    size_t count;
    if (allowed) {
        list_allowed(allowed, visible);
        count = json_array_size(visible);
        json_array_clear(visible);
    } else if (is_nvidia) {
        count = count_files("/dev/nvidia[0-9]*", can_open);
    } else {
        count = count_files("/sys/class/kfd/kfd/topology/nodes/*/properties", can_open_node);
    }
    for (size_t i = 0; i < count; i++)
        json_array_append_new(visible, json_sprintf("%zu", i));
    return allowed ? "ROCR_VISIBLE_DEVICES" : NULL;
}

static size_t count_gpus(void) {
    json_auto_t *visible = json_array();
    list_visible(visible);
    return json_array_size(visible);
}

static status_t list_asked(const char *option, const char *limit, const json_t *visible, json_t *asked) {
    struct slice rest = slice_of_text(option);
    do {
        int64_t number;
        if (!word_is_integer(take_item(&rest), &number) || number < 0 ||
            json_array_size(asked) == MAX_DEVICES)
            return fail(ST_BAD_ARGUMENT, "--devices takes `all`, or GPUs' numbers as in 0,1; not %s",
                        QUOTE_TEXT(option));
        if (limit && (size_t)number >= json_array_size(visible))
            return fail(ST_BAD_ARGUMENT,
                        "--devices names GPU %jd, but %s=%s allows %zu, which "
                        "count from 0",
                        (intmax_t)number, limit, QUOTE_TEXT(getenv(limit)), json_array_size(visible));
        json_array_append_new(asked, limit ? json_incref(json_array_get(visible, (size_t)number))
                                           : json_sprintf("%jd", (intmax_t)number));
    } while (rest.size);
    return ST_OK;
}

status_t placement_choose_gpus(const char *option, struct local_rank rank, const struct reporter *reporter,
                               json_t *devices) {
    bool wants_all = strcmp(option, "all") == 0;
    json_auto_t *visible = json_array();
    const char *limit = list_visible(visible);
    json_auto_t *asked = wants_all ? json_incref(visible) : json_array();
    if (!wants_all)
        TRY(list_asked(option, limit, visible, asked));
    /* srun shows a task only its own, unless it has --gpu-bind=none. */
    if (rank.own_gpus && json_array_size(visible) <= rank.own_gpus)
        rank = (struct local_rank){.count = 1};
    size_t count = json_array_size(asked);
    for (size_t i = count ? rank.index % count : 0; i < count; i += rank.count)
        json_array_append(devices, json_array_get(asked, i));
    if (count == 0)
        reporter_say(reporter, "warning: --devices finds no GPU, so the workers run without one");
    return ST_OK;
}

/* ---- Shards ---- */

struct place {
    int64_t index, count;
    const char *source; /* for messages; NULL if nothing started other processes */
};

static const struct place alone = {.count = 1};

/* Gives `absent` for a variable that holds no fit number. */
static int64_t variable(const char *name, int64_t absent) {
    int64_t number;
    return word_is_integer(slice_of_text(getenv(name)), &number) && number >= 0 && number <= INT32_MAX
               ? number
               : absent;
}

static bool read_rank(const char *rank, const char *size, const char *source, struct place *place) {
    if (!getenv(rank) || !getenv(size))
        return false;
    *place = (struct place){variable(rank, -1), variable(size, 0), source};
    return true;
}

/* Under mpirun, SLURM's variables describe mpirun's helpers, one on each node. srun may set PMI_RANK too, but
 * only MPICH's launcher sets MPI_LOCALNRANKS. */
static bool read_mpi_rank(struct place *place) {
    return read_rank("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "mpirun's ranks", place) ||
           (getenv("MPI_LOCALNRANKS") && read_rank("PMI_RANK", "PMI_SIZE", "mpirun's ranks", place));
}

/* A script that was submitted from within a step inherits that step's variables. Only the title of the
 * task's parent, "slurmstepd: [12.batch]", tells the two apart. */
static bool is_batch_script(pid_t task) {
    SCOPED_BUFFER text = {0};
    const char *field = file_read(PATH("/proc/%d/status", (int)task), 1 << 16, &text) == ST_OK
                            ? strstr(buffer_text(&text), "\nPPid:")
                            : NULL;
    long parent = field ? strtol(field + strlen("\nPPid:"), NULL, 10) : 0;
    text.size = 0;
    return file_read(PATH("/proc/%ld/cmdline", parent), 1 << 16, &text) == ST_OK &&
           strstr(buffer_text(&text), "slurmstepd: [") && strstr(buffer_text(&text), ".batch");
}

/* `srun -n4 --pty bash` is a step of four tasks, but only one shell reads what is typed. That shell leads the
 * terminal's session, and gives each command a process group of its own, as a script does not. */
static bool was_typed_into(pid_t task) {
    return getenv("SLURM_PTY_PORT") && getsid(0) == task && getpgrp() != task;
}

/* SLURM_NTASKS says what was allocated, not what runs: a batch script has it too, with SLURM_PROCID=0. The
 * IDs of special steps, such as salloc's shell, are too large for variable(). */
static struct place place_in_step(void) {
    int64_t index = variable("SLURM_PROCID", 0);
    pid_t task = (pid_t)variable("SLURM_TASK_PID", 0);
    bool has_step = variable("SLURM_STEP_ID", -1) >= 0 || getenv("SLURM_STEP_NUM_TASKS");
    if (index == 0 && (!has_step || is_batch_script(task) || was_typed_into(task)))
        return alone;
    int64_t count = variable("SLURM_STEP_NUM_TASKS", variable("SLURM_NTASKS", 1));
    return index == 0 && count == 1 ? alone : (struct place){index, count, "srun's tasks"};
}

static status_t place_in_array(struct place *place) {
    int64_t first = variable("SLURM_ARRAY_TASK_MIN", 0);
    int64_t jobs = variable("SLURM_ARRAY_TASK_COUNT", 1);
    /* An array that repeats a few failed tasks does not say how many there were. */
    if (first > 1 || variable("SLURM_ARRAY_TASK_MAX", first + jobs - 1) != first + jobs - 1)
        return fail(ST_BAD_ARGUMENT, "--shard auto needs a job array that counts from 0 or 1 without gaps; "
                                     "give --shard $SLURM_ARRAY_TASK_ID/N");
    *place = (struct place){variable("SLURM_ARRAY_TASK_ID", first) - first, jobs,
                            jobs > 1 ? "the job array" : NULL};
    return ST_OK;
}

static status_t find_places(struct place *job, struct place *task, const struct reporter *reporter) {
    *job = alone;
    /* One torchrun may span an array's jobs, so the array cannot divide its ranks further. */
    if (read_rank("RANK", "WORLD_SIZE", "RANK and WORLD_SIZE", task)) {
        if (variable("SLURM_ARRAY_TASK_COUNT", 1) > 1)
            reporter_say(reporter,
                         "--shard auto: RANK is set, so the job array does not divide the work; if its jobs "
                         "should, give --shard I/N");
        return ST_OK;
    }
    if (read_mpi_rank(task))
        return place_in_array(job);
    if (!getenv("SLURM_JOB_ID") && !getenv("SLURM_PROCID") && !getenv("SLURM_ARRAY_TASK_ID"))
        return fail(ST_BAD_ARGUMENT,
                    "--shard auto finds no variables of torchrun, mpirun or SLURM; give --shard I/N");
    *task = place_in_step();
    TRY(place_in_array(job));
    int64_t allocated = variable("SLURM_NTASKS", 1);
    if (!task->source && allocated > 1)
        reporter_say(
            reporter,
            "--shard auto: the job has %jd tasks, but this process runs alone, so it builds %s; start "
            "it with srun to divide the work",
            (intmax_t)allocated, job->source ? "this array job's whole share" : "everything");
    return ST_OK;
}

/* The place may be out of range if the variables are. */
static status_t find_own_shard(int64_t *index, int64_t *count, const struct reporter *reporter) {
    struct place job;
    struct place task;
    TRY(find_places(&job, &task, reporter));
    *index = job.index * task.count + task.index;
    *count = job.count * task.count;
    /* Variables can be exported by hand, so a part is never built without a word. */
    if (*count > 1)
        reporter_say(reporter, "--shard auto: building only shard %jd/%jd, going by %s%s%s", (intmax_t)*index,
                     (intmax_t)*count, job.source ? job.source : "", job.source && task.source ? " and " : "",
                     task.source ? task.source : "");
    return ST_OK;
}

status_t placement_parse_shard(const char *text, const struct reporter *reporter, struct shard *shard) {
    int64_t index = -1;
    int64_t count = 0;
    const char *slash = strchr(text, '/');
    if (strcmp(text, "auto") == 0)
        TRY(find_own_shard(&index, &count, reporter));
    else if (!slash || !word_is_integer(slice_of(text, (size_t)(slash - text)), &index) ||
             !word_is_integer(slice_of_text(slash + 1), &count))
        return fail(ST_BAD_ARGUMENT, "--shard takes I/N or auto, not %s", QUOTE_TEXT(text));
    if (index < 0 || index >= count || count > MAX_SHARDS)
        return fail(ST_BAD_ARGUMENT,
                    "there is no shard %jd/%jd; they count from 0 to N-1, and N is at most %d",
                    (intmax_t)index, (intmax_t)count, MAX_SHARDS);
    *shard = (struct shard){.index = (uint64_t)index, .count = (uint64_t)count};
    return ST_OK;
}

/* ---- Ranks on one machine ---- */

/* From a list such as "4(x2),3". */
static int64_t tasks_on_node(const char *list, int64_t node) {
    for (char *end; list; list = strchr(end, ',')) {
        long tasks = strtol(list + (*list == ','), &end, 10);
        node -= strncmp(end, "(x", 2) == 0 ? strtol(end + 2, &end, 10) : 1;
        if (node < 0)
            return tasks;
    }
    return 1;
}

/* From a list such as "2" or "a100:1,v100:1". */
static size_t gpus_per_task(void) {
    size_t sum = 0;
    for (const char *rest = getenv("SLURM_GPUS_PER_TASK"); rest && *rest; rest += *rest != '\0') {
        size_t size = strcspn(rest, ":,");
        sum += rest[size] == ':' ? 0 : strtoul(rest, NULL, 10);
        rest += size;
    }
    return sum;
}

/* Lightning's launchers do not say how many ranks a node has. But every node has as many, and each rank has a
 * GPU. Under ddp_spawn, and after a fit, there is no WORLD_SIZE either. */
static bool read_lightning_rank(struct place *place) {
    if (!getenv("LOCAL_RANK") || !(getenv("WORLD_SIZE") || getenv("MASTER_PORT")))
        return false;
    int64_t index = variable("LOCAL_RANK", -1);
    int64_t gpus = (int64_t)count_gpus();
    int64_t world = variable("WORLD_SIZE", gpus);
    int64_t count = getenv("WORLD_SIZE") ? world / (variable("NODE_RANK", 0) + 1) : gpus;
    int64_t most = index < gpus ? gpus : MAX_LOCAL_RANKS;
    for (count = count < most ? count : most; count > 1 && world % count;)
        count--;
    *place = (struct place){index, count, NULL};
    return true;
}

static struct local_rank fitted(struct place place, size_t own_gpus) {
    bool is_fit = place.index >= 0 && place.index < place.count && place.count <= MAX_LOCAL_RANKS;
    return is_fit ? (struct local_rank){(size_t)place.index, (size_t)place.count, own_gpus}
                  : (struct local_rank){.count = 1};
}

struct local_rank placement_local_rank(void) {
    struct place place;
    if (read_rank("LOCAL_RANK", "LOCAL_WORLD_SIZE", NULL, &place) ||
        read_rank("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", NULL, &place) ||
        read_rank("MPI_LOCALRANKID", "MPI_LOCALNRANKS", NULL, &place))
        return fitted(place, 0);
    struct place task = place_in_step();
    const char *tasks = getenv("SLURM_STEP_TASKS_PER_NODE");
    if (task.source && tasks) {
        place = (struct place){variable("SLURM_LOCALID", 0),
                               tasks_on_node(tasks, variable("SLURM_NODEID", 0)), NULL};
        /* A node's only task may have started ranks of its own. */
        if (place.count > 1 || !getenv("LOCAL_RANK") || variable("WORLD_SIZE", 0) <= task.count)
            return fitted(place, gpus_per_task());
    }
    if (read_lightning_rank(&place) || read_rank("RANK", "WORLD_SIZE", NULL, &place))
        return fitted(place, 0);
    return fitted(task, gpus_per_task());
}
