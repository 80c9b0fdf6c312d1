/* The NUMA node and the page size of pool memory. */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mem/arena.h"
#include "mem/pages.h"
#include "mem/shared_file.h"
#include "runtime/descriptor.h"
#include "tests/mem/mappings.h"
#include "tests/runtime/fixture.h"

enum { NODE_WORDS = 16, NODE_BITS = NODE_WORDS * 64, CANNOT_RUN = 77 };

struct policy {
    int mode;
    unsigned long nodes[NODE_WORDS];
};

static struct policy policy_at(const void *address)
{
    struct policy policy = {0};

    if (syscall(SYS_get_mempolicy, &policy.mode, policy.nodes, NODE_BITS + 1UL, address,
                address ? MPOL_F_ADDR : 0UL) < 0)
        cr_skip_test("this kernel or sandbox has no memory policies");
    return policy;
}

static bool has_node(const struct policy *policy, unsigned node)
{
    return policy->nodes[node / 64] >> node % 64 & 1;
}

/* Returns the node of that CPU. */
static unsigned move_to(int cpu)
{
    cpu_set_t one = {0};
    unsigned node;

    CPU_SET(cpu, &one);
    require_eq(sched_setaffinity(0, sizeof one, &one), 0);
    require_eq(getcpu(NULL, &node), 0);
    return node;
}

Test(numa, a_segment_prefers_the_node_on_which_its_loop_runs)
{
    cpu_set_t allowed;

    if (policy_at(NULL).mode != MPOL_DEFAULT)
        cr_skip_test("the tests were started with a memory policy");
    require_eq(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    open_world((struct shape){0});
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        unsigned node = move_to(cpu);
        struct policy policy = policy_at(leat_alloc(loop, MIB, LEAT_HOST));
        require_eq(policy.mode, MPOL_PREFERRED);
        require(has_node(&policy, node));
    }
    close_world();
}

Test(numa, a_policy_of_the_thread_wins_and_holds_for_a_peer_too)
{
    struct policy wanted = policy_at(NULL);
    unsigned node = move_to(sched_getcpu());
    struct arena arena;
    uint64_t offset;

    wanted.nodes[node / 64] |= 1UL << node % 64;
    require_eq(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, wanted.nodes, NODE_BITS + 1UL), 0);
    require_eq(arena_open(&arena), 0);
    require(arena_map(&arena, MIB, &offset));

    char *peers_view = shared_file_map(arena.fd, 0, offset + MIB);
    struct policy policy = policy_at(peers_view + offset);
    require_eq(policy.mode, MPOL_INTERLEAVE);
    require(has_node(&policy, node));
    arena_close(&arena);
}

WorldTest(huge_pages, are_asked_for_where_a_whole_one_fits)
{
    char *small = leat_alloc(loop, KIB, LEAT_HOST), *large = leat_alloc(loop, 64 * KIB, LEAT_HOST);
    char *odd = leat_alloc(loop, 4 * MIB + 1, LEAT_HOST);

    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) < 0)
        cr_skip_test("this kernel has no transparent huge pages");
    require(!read_mappings(small).huge_advised);
    require(read_mappings(large).huge_advised);
    require(read_mappings(odd).huge_advised && read_mappings(odd + 4 * MIB - 1).huge_advised);
    require(!read_mappings(odd + 4 * MIB).huge_advised);
}

static bool shared_memory_collapses(void)
{
    int fd = shared_file_create("probe", 2 * MIB);
    char *page = shared_file_map(fd, 0, 2 * MIB);

    *page = 1;
    bool collapses = madvise(page, 2 * MIB, MADV_COLLAPSE) == 0;
    munmap(page, 2 * MIB);
    descriptor_close(fd);
    return collapses;
}

WorldTest(huge_pages, fill_a_new_long_block_up_to_the_limit, .setting = "LEAT_HEAP_HUGE_LIMIT=6M")
{
    if (!shared_memory_collapses())
        cr_skip_test("this kernel does not collapse shared memory, or no huge page is free");

    char *within = leat_alloc(loop, 5 * MIB, LEAT_HOST);
    within[0] = within[2 * MIB] = 1;
    require_eq(read_mappings(within).huge, 4 * MIB);
    require_eq(read_mappings(leat_alloc(loop, 6 * MIB + 1, LEAT_HOST)).resident, 0);
    require_eq(read_mappings(leat_alloc(loop, 2 * MIB - 1, LEAT_HOST)).resident, 0);
}

/* A file of a private tmpfs that gives huge pages on request, whatever the machine's setting. */
static int open_file_with_huge_pages(void)
{
    if (unshare(CLONE_NEWNS) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -1;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("none", "/tmp", "tmpfs", 0, "huge=advise") < 0)
        return -1;
    return open("/tmp/arena", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

static bool gives_a_huge_page(int fd)
{
    char *page = shared_file_map(fd, 0, 2 * MIB);

    madvise(page, 2 * MIB, MADV_HUGEPAGE);
    *page = 1;
    bool huge = read_mappings(page).huge;
    munmap(page, 2 * MIB);
    require_eq(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 2 * MIB), 0);
    return huge;
}

static void use_huge_pages(void *arg)
{
    int fd = open_file_with_huge_pages();
    struct arena arena;
    uint64_t offset;

    (void)arg;
    if (fd < 0 || ftruncate(fd, 64 * MIB) < 0 || !gives_a_huge_page(fd))
        _exit(CANNOT_RUN);
    require_eq(arena_open(&arena), 0);
    require(dup2(fd, arena.fd) >= 0);
    require(arena_map(&arena, SEGMENT_UNIT, &offset));

    char *own = arena_map(&arena, 3 * MIB, &offset);
    char *peers = (char *)shared_file_map(arena.fd, 0, 8 * MIB) + offset;
    memset(own, 1, 3 * MIB);
    require_eq(*peers, 1);
    require_eq(read_mappings(own).huge, 2 * MIB);
    require_eq(read_mappings(peers).huge, 2 * MIB);
    arena_unmap(&arena, own, offset, 3 * MIB);
    require_eq(read_mappings(peers).resident, 0);
}

Test(huge_pages, back_a_segment_for_its_owner_and_a_peer_where_the_system_gives_them)
{
    int status = in_child(use_huge_pages, NULL);

    if (status == CANNOT_RUN)
        cr_skip_test("no tmpfs with huge pages can be mounted here, or no huge page is free");
    require_eq(status, 0);
}
