// SPDX-License-Identifier: GPL-2.0-only
/* The thesis's table, after lmbench. Prints each line's name and its nanoseconds: the best of
 * many short bursts, which leaves out what else the machine did. */
#include <fcntl.h>
#include <ftw.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define BURSTS 20
#define SELECTED 100
#define NEW_FOLDERS 20 /* in a burst */
#define UPLOADS (BURSTS * (NEW_FOLDERS + 1))

static char scratch[] = "/tmp/weir-bench-XXXXXX";
static char site[64], uploads[UPLOADS][128];
static int zero, null, tcp, udp, by_pipe[2], by_socket[2];
static fd_set files;
static struct stat status;
static char byte;

static void need(long succeeded)
{
    if (succeeded)
        return;
    perror("host-calls");
    exit(1);
}

static void do_getppid(void)
{
    getppid();
}

static void do_read(void)
{
    need(read(zero, &byte, 1) == 1);
}

static void do_write(void)
{
    need(write(null, &byte, 1) == 1);
}

static void do_fstat(void)
{
    need(!fstat(zero, &status));
}

static void do_stat(void)
{
    need(!stat("/etc/passwd", &status));
}

static void do_open(void)
{
    int fd = open("/etc/passwd", O_RDONLY);

    need(fd >= 0 && !close(fd));
}

static void do_open_to_write(void)
{
    int fd = open(scratch, O_WRONLY);

    need(fd >= 0 && !close(fd));
}

/* mknod makes the files, so that weir has seen no open in their folders. */
static void make_uploads(void)
{
    char folder[96];

    snprintf(site, sizeof(site), "/var/tmp/weir-bench-%07d", getpid());
    snprintf(folder, sizeof(folder), "%s/uploads", site);
    need(!mkdir(site, 0700) && !mkdir(folder, 0700));
    for (int i = 0; i < UPLOADS; i++) {
        snprintf(folder, sizeof(folder), "%s/uploads/%08d", site, i);
        snprintf(uploads[i], sizeof(uploads[i]), "%s/picture.jpg", folder);
        need(!mkdir(folder, 0700) && !mknod(uploads[i], S_IFREG | 0600, 0));
    }
}

static int remove_entry(const char *path, const struct stat *entry, int type, struct FTW *place)
{
    return remove(path);
}

static void do_open_in_new_folder(void)
{
    static int next;
    int fd = open(uploads[next++], O_WRONLY);

    need(fd >= 0 && !close(fd));
}

static int connect_to_nobody(int fd)
{
    const struct sockaddr_in nobody = {AF_INET, htons(9), {htonl(INADDR_LOOPBACK)}, {0}};

    return connect(fd, (const struct sockaddr *)&nobody, sizeof(nobody));
}

static void do_tcp(void)
{
    need(connect_to_nobody(tcp) < 0);
}

static void do_udp(void)
{
    need(!connect_to_nobody(udp));
}

static void make_own_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    need(!unshare(CLONE_NEWNET));
    tcp = socket(AF_INET, SOCK_STREAM, 0);
    udp = socket(AF_INET, SOCK_DGRAM, 0);
    need(tcp >= 0 && udp >= 0 && !ioctl(udp, SIOCSIFFLAGS, &loopback));
}

static void do_select(void)
{
    fd_set set = files;

    need(select(2 * SELECTED, NULL, &set, NULL, &(struct timeval){0}) == SELECTED);
}

static void ignore(int number)
{
}

static void do_sigaction(void)
{
    need(!sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL));
}

static void do_signal(void)
{
    static pid_t self;

    need(!kill(self ? self : (self = getpid()), SIGUSR1));
}

static void run(char *const *command)
{
    int result;

    if (!fork())
        _exit(command ? execv(command[0], command) : 0);
    need(wait(&result) > 0 && !result);
}

static void do_fork(void)
{
    run(NULL);
}

static void do_exec(void)
{
    run((char *[]){"/bin/true", NULL});
}

static void do_shell(void)
{
    run((char *[]){"/bin/sh", "-c", "/bin/true", NULL});
}

static void round_trip(const int ends[2])
{
    need(write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void do_pipe(void)
{
    round_trip(by_pipe);
}

static void do_socket(void)
{
    round_trip(by_socket);
}

static struct {
    const char *name;
    void (*step)(void);
    int count;
    double best;
} lines[] = {
    {"getppid", do_getppid, 300, 0},
    {"read", do_read, 300, 0},
    {"write", do_write, 300, 0},
    {"fstat", do_fstat, 200, 0},
    {"stat", do_stat, 100, 0},
    {"open, close", do_open, 50, 0},
    {"open to write, close", do_open_to_write, 50, 0},
    {"the same, in a new folder", do_open_in_new_folder, NEW_FOLDERS, 0},
    {"TCP connect, refused", do_tcp, 20, 0},
    {"UDP connect", do_udp, 50, 0},
    {"select, 100 files", do_select, 50, 0},
    {"install a handler", do_sigaction, 300, 0},
    {"handle a signal", do_signal, 50, 0},
    {"pipe, there and back", do_pipe, 30, 0},
    {"UNIX socket, there and back", do_socket, 30, 0},
    {"fork, exit", do_fork, 2, 0},
    {"fork, exec", do_exec, 1, 0},
    {"fork, sh -c", do_shell, 1, 0},
};

#define LINES (sizeof(lines) / sizeof(*lines))

static void burst(size_t line)
{
    double start, each;

    lines[line].step();
    start = now();
    for (int i = 0; i < lines[line].count; i++)
        lines[line].step();
    each = (now() - start) / lines[line].count;
    if (!lines[line].best || each < lines[line].best)
        lines[line].best = each;
}

/* The echo ends at a byte that is not zero. */
static void start_echo(int ends[2], const int there[2], const int back[2])
{
    if (!fork()) {
        while (read(there[0], &byte, 1) == 1 && !byte && write(back[1], &byte, 1) == 1)
            ;
        _exit(0);
    }
    ends[0] = back[0];
    ends[1] = there[1];
}

static void stop_echo(const int ends[2])
{
    need(write(ends[1], "!", 1) == 1 && wait(NULL) > 0);
}

int main(void)
{
    int there[2], back[2], pair[2];

    make_own_network();
    need(!close(mkstemp(scratch)));
    make_uploads();
    zero = open("/dev/zero", O_RDONLY);
    null = open("/dev/null", O_WRONLY);
    for (int i = 0; i < SELECTED; i++) {
        int fd = open("/etc/passwd", O_RDONLY);

        need(fd >= 0 && fd < 2 * SELECTED);
        FD_SET(fd, &files);
    }
    need(!pipe(there) && !pipe(back) && !socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    start_echo(by_pipe, there, back);
    start_echo(by_socket, pair, (int[]){pair[1], pair[0]});
    for (size_t turn = 0; turn < BURSTS * LINES; turn++)
        burst(turn % LINES);
    unlink(scratch);
    need(!nftw(site, remove_entry, 4, FTW_DEPTH | FTW_PHYS));
    stop_echo(by_pipe);
    stop_echo(by_socket);
    for (size_t line = 0; line < LINES; line++)
        printf("%s\t%.2f\n", lines[line].name, lines[line].best);
    return 0;
}
