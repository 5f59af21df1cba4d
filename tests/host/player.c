// SPDX-License-Identifier: GPL-2.0-only
/* Makes the calls that its arguments spell, and with no libc, none besides:
 *   N, cN    call N, natively or through the 32-bit entry; from 600 up, no kernel has them
 *   ( ... )  rt_sigaction, getpid, kill, and the calls between in the signal's handler
 *   [ ... ]  fork, the calls between and exit_group in the child, and wait4
 *   r        read a byte from standard input
 *   w        write a line to standard output
 *   x ...    execve the rest, up to the end of its branch
 * and last, exit_group. */
#include <signal.h>
#include <sys/syscall.h>

#define RESTORER 0x04000000

static char **next;

static long call(long number, long first, long second, long third, long fourth)
{
    register long r10 __asm__("r10") = fourth;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

static void call_compat(long number)
{
    __asm__ volatile("int $0x80" : "+a"(number) : : "r8", "r9", "r10", "r11", "memory");
}

static long number_in(const char *text)
{
    long number = 0;

    while (*text)
        number = 10 * number + *text++ - '0';
    return number;
}

void restore(void);
__asm__("restore: mov $15, %eax; syscall\n"
        ".globl begin; begin: mov %rsp, %rdi; call start");

static void play(void);

static void take_signal(void)
{
    const long action[4] = {(long)play, RESTORER | SA_NODEFER, (long)restore, 0};

    call(SYS_rt_sigaction, SIGUSR1, (long)action, 0, 8);
    call(SYS_kill, call(SYS_getpid, 0, 0, 0, 0), SIGUSR1, 0, 0);
}

static void branch(void)
{
    if (!call(SYS_fork, 0, 0, 0, 0))
        return;
    call(SYS_wait4, -1, 0, 0, 0);
    for (int depth = 1; depth; next++)
        depth += (**next == '[') - (**next == ']');
}

static void execute(void)
{
    char **end = next;

    for (int depth = 0; *end && (depth || **end != ']'); end++)
        depth += (**end == '[') - (**end == ']');
    *end = 0;
    call(SYS_execve, (long)*next, (long)next, 0, 0);
}

static void play(void)
{
    for (char *word, byte; (word = *next++) && *word != ']';) {
        if (*word == ')')
            return;
        if (*word == '(')
            take_signal();
        else if (*word == '[')
            branch();
        else if (*word == 'r')
            call(SYS_read, 0, (long)&byte, 1, 0);
        else if (*word == 'w')
            call(SYS_write, 1, (long)"\n", 1, 0);
        else if (*word == 'x')
            execute();
        else if (*word == 'c')
            call_compat(number_in(word + 1));
        else
            call(number_in(word), 0, 0, 0, 0);
    }
    call(SYS_exit_group, 0, 0, 0, 0);
}

__attribute__((used)) static void start(char **stack)
{
    next = stack + 2;
    play();
}
