/* A rank that speaks world/launch.h without the library, so that it can also misbehave.
 *
 *   fake-rank MODE [LENGTH [ROUNDS]]
 *
 * It prints "ok" for each good round, and the reply of a failed one. */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "world/launch.h"

static int rank, ranks, launcher;
static uint32_t length = 8;
static int rounds = 1;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "fake-rank %d: cannot %s\n", rank, what);
        exit(99);
    }
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    require(value, "find the launcher's variables");
    return value;
}

static void find_launcher(void)
{
    rank = atoi(variable(LAUNCH_RANK));
    ranks = atoi(variable(LAUNCH_RANKS));
    char *rest;
    launcher = (int)strtol(variable(LAUNCH_SOCKET), &rest, 10);
    struct stat socket;
    require(*rest == ':' && fstat(launcher, &socket) == 0 &&
                socket.st_ino == strtoull(rest + 1, NULL, 10),
            "match the socket's inode");
}

static void put(const void *data, size_t size, bool bytewise)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(launcher, (const char *)data + done, bytewise ? 1 : size - done, 0);
        require(sent > 0, "send");
        done += (size_t)sent;
        if (bytewise)
            usleep(500);
    }
}

static void get(void *data, size_t size)
{
    require(size == 0 || recv(launcher, data, size, MSG_WAITALL) == (ssize_t)size, "receive");
}

static unsigned char pattern(int of_rank, int round, size_t index)
{
    return (unsigned char)(of_rank * 31 + round * 7 + index % 251);
}

static void ask(int round, bool bytewise)
{
    unsigned char bytes[LAUNCH_MAX_LENGTH];
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern(rank, round, i);
    put(&(struct launch_request){LAUNCH_MAGIC, length}, sizeof(struct launch_request), bytewise);
    put(bytes, length, bytewise);
}

static bool hear_reply(void)
{
    struct launch_reply reply = {0};
    get(&reply, sizeof reply);
    if (reply.status)
        printf("%s at rank %d\n", strerror(-reply.status), reply.rank);
    return reply.status == 0;
}

static void hear(int round)
{
    if (!hear_reply())
        return;
    unsigned char bytes[LAUNCH_MAX_LENGTH] = {0};
    for (int other = 0; other < ranks; other++) {
        get(bytes, length);
        for (size_t i = 0; i < length; i++)
            require(bytes[i] == pattern(other, round, i), "find the right bytes");
    }
    puts("ok");
}

static void join(void)
{
    for (int round = 0; round < rounds; round++) {
        ask(round, false);
        hear(round);
    }
}

static void dribble(void)
{
    ask(0, true);
    hear(0);
}

static void ask_and_leave(void)
{
    ask(0, false);
}

static void hear_after_input(void)
{
    ask(0, false);
    getchar();
    hear(0);
}

static void ask_half(void)
{
    put("half", 4, false);
    puts("stalled");
    getchar();
}

static void bad_magic(void)
{
    put(&(struct launch_request){~LAUNCH_MAGIC, 0}, sizeof(struct launch_request), false);
    hear_reply();
}

static void too_long(void)
{
    struct launch_request request = {LAUNCH_MAGIC, LAUNCH_MAX_LENGTH + 1};
    put(&request, sizeof request, false);
    hear_reply();
}

static void idle(void)
{
    puts("ready");
    sleep(100);
}

/* Prints each signal that arrives, until SIGUSR2. */
static void echo_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    puts("ready");
    for (int number = 0; number != SIGUSR2;)
        if (sigwait(&all, &number) == 0)
            printf("got %d.\n", number);
}

static bool peek(pid_t pid, int *address, int *value)
{
    struct iovec here = {value, sizeof *value}, there = {address, sizeof *value};
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == sizeof *value;
}

static void read_neighbour(void)
{
    struct {
        int *address;
        long pid;
    } mine = {&rank, getpid()}, all[2] = {{0}};
    require(ranks == 2, "run on other than two ranks");
    put(&(struct launch_request){LAUNCH_MAGIC, sizeof mine}, sizeof(struct launch_request), false);
    put(&mine, sizeof mine, false);
    require(hear_reply(), "gather");
    get(all, sizeof all);

    int value = -1;
    if (!peek(getpid(), &rank, &value))
        puts("unavailable");
    else if (peek((pid_t)all[1 - rank].pid, all[1 - rank].address, &value) && value == 1 - rank)
        puts("read");
    join(); /* stay until the other has read */
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"join", join},
        {"dribble", dribble},
        {"ask-and-leave", ask_and_leave},
        {"hear-after-input", hear_after_input},
        {"ask-half", ask_half},
        {"bad-magic", bad_magic},
        {"too-long", too_long},
        {"idle", idle},
        {"echo-signals", echo_signals},
        {"read-neighbour", read_neighbour},
    };

    setvbuf(stdout, NULL, _IOLBF, 0);
    find_launcher();
    if (argc > 2)
        length = (uint32_t)atoi(argv[2]);
    if (argc > 3)
        rounds = atoi(argv[3]);

    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(argv[1], modes[i].name) == 0) {
            modes[i].run();
            return 0;
        }
    }
    require(false, "understand the mode");
}
