/* A double for libpmix.so.2, so that a few processes can be ranks of a job of any size.
 *
 * FAKE_RANKS gives the size. The server is the working directory:
 *   RANK.KEY       what that rank has published
 *   asked.RANK     a line for each question that the rank has put, with the rank that it is about
 *   left.RANK      it has disconnected
 *   stalled        while this exists, answers are held back
 *   gone           once this exists, the server cannot be reached */
#include <pmix.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { PATH_SIZE = 64, VALUE_SIZE = 4096 };

struct request {
    pmix_rank_t rank;
    const char *key; /* not copied, as in the real library */
    pmix_value_cbfunc_t callback;
    void *arg;
};

static pmix_rank_t own_rank;
static atomic_int unanswered, refusals;

static FILE *open_own(const char *name, const char *mode)
{
    char path[PATH_SIZE];

    snprintf(path, sizeof path, "%s.%u", name, own_rank);
    return fopen(path, mode);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static unsigned number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? (unsigned)strtoul(text, NULL, 10) : 0;
}

pmix_status_t PMIx_Init(pmix_proc_t *proc, pmix_info_t info[], size_t ninfo)
{
    (void)info, (void)ninfo;
    own_rank = number_in("PMIX_RANK");
    *proc = (pmix_proc_t){"fake", own_rank};
    return PMIX_SUCCESS;
}

pmix_status_t PMIx_Finalize(const pmix_info_t info[], size_t ninfo)
{
    (void)info, (void)ninfo;
    while (unanswered)
        usleep(1000);
    return fclose(open_own("left", "w"));
}

pmix_status_t PMIx_Put(pmix_scope_t scope, const char key[], pmix_value_t *val)
{
    char draft[PATH_SIZE], path[PATH_SIZE];
    FILE *file = open_own("draft", "w");

    (void)scope;
    fwrite(val->data.bo.bytes, 1, val->data.bo.size, file);
    fclose(file);
    snprintf(draft, sizeof draft, "draft.%u", own_rank);
    snprintf(path, sizeof path, "%u.%s", own_rank, key);
    return rename(draft, path);
}

pmix_status_t PMIx_Commit(void)
{
    return exists("gone") ? PMIX_ERR_UNREACH : PMIX_SUCCESS;
}

pmix_status_t PMIx_Get(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                       size_t ninfo, pmix_value_t **val)
{
    (void)proc, (void)info, (void)ninfo;
    if (strcmp(key, PMIX_JOB_SIZE) != 0 && strcmp(key, PMIX_LOCAL_SIZE) != 0)
        return PMIX_ERR_NOT_FOUND;
    *val = malloc(sizeof **val);
    **val = (pmix_value_t){PMIX_UINT32, {.uint32 = number_in("FAKE_RANKS")}};
    return PMIX_SUCCESS;
}

static pmix_status_t read_value(const struct request *request, pmix_byte_object_t *value)
{
    static const pmix_status_t not_yet[] = {PMIX_ERR_NOT_FOUND, PMIX_ERR_TIMEOUT, PMIX_ERROR};
    char path[PATH_SIZE];

    snprintf(path, sizeof path, "%u.%s", request->rank, request->key);

    FILE *file = fopen(path, "r");
    if (!file)
        return exists("gone") ? PMIX_ERR_UNREACH : not_yet[refusals++ % 3];
    value->size = fread(value->bytes, 1, VALUE_SIZE, file);
    return fclose(file);
}

static void *answer(void *arg)
{
    struct request *request = arg;
    char bytes[VALUE_SIZE];
    pmix_value_t value = {PMIX_BYTE_OBJECT, {.bo = {.bytes = bytes}}};

    while (exists("stalled"))
        usleep(1000);

    pmix_status_t status = read_value(request, &value.data.bo);
    request->callback(status, status == PMIX_SUCCESS ? &value : NULL, request->arg);
    free(request);
    unanswered--;
    return NULL;
}

pmix_status_t PMIx_Get_nb(const pmix_proc_t *proc, const char key[], const pmix_info_t info[],
                          size_t ninfo, pmix_value_cbfunc_t cbfunc, void *cbdata)
{
    struct request *request = malloc(sizeof *request);
    FILE *log = open_own("asked", "a");
    pthread_t thread;

    (void)info, (void)ninfo;
    fprintf(log, "%u\n", proc->rank);
    fclose(log);
    *request = (struct request){proc->rank, key, cbfunc, cbdata};
    unanswered++;
    if (pthread_create(&thread, NULL, answer, request) != 0)
        abort();
    return pthread_detach(thread);
}

const char *PMIx_Error_string(pmix_status_t status)
{
    return status == PMIX_ERR_UNREACH ? "UNREACHABLE" : "ERROR";
}

const char *PMIx_Get_version(void)
{
    return "a double for PMIx";
}
