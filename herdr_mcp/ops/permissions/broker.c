/* herdr-mcp-broker PROGRAM [ARGUMENT...]
 *
 * Runs PROGRAM as its child, passes signals on, and ends as the child does. macOS holds the first
 * process of a launchd job responsible for the file access of all its descendants, and ties a privacy
 * grant to that process's binary. So this one never execs, and is never rebuilt.
 */
#define _XOPEN_SOURCE 700
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Less than the job's ExitTimeOut, after which launchd would kill only us. */
#define STOP_SECONDS 15

static const int HANDLED[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM};
#define HANDLED_COUNT (sizeof HANDLED / sizeof *HANDLED)

static volatile pid_t child;
static volatile sig_atomic_t stopping;

static void pass_on(int number) {
    int saved = errno;
    kill(child, number == SIGALRM ? SIGKILL : number);
    if (number == SIGTERM && !stopping) {
        stopping = 1;
        alarm(STOP_SECONDS);
    }
    errno = saved;
}

/* SIGKILL can't be passed on, and an orphaned runtime would keep its successor out. The guard kills the
 * child when its pipe closes, which is when we die. */
static pid_t start_guard(void) {
    int ends[2];
    char nothing;
    if (pipe(ends) != 0) return -1;
    pid_t guard = fork();
    if (guard == 0) {
        close(ends[1]);
        if (read(ends[0], &nothing, 1) == 0) kill(child, SIGKILL);
        _exit(0);
    }
    close(ends[0]);
    return guard;
}

int main(int count, char **arguments) {
    if (count < 2) {
        fputs("usage: herdr-mcp-broker PROGRAM [ARGUMENT...]\n", stderr);
        return 2;
    }
    sigset_t handled, original;
    sigemptyset(&handled);
    for (size_t i = 0; i < HANDLED_COUNT; i++) sigaddset(&handled, HANDLED[i]);
    sigprocmask(SIG_BLOCK, &handled, &original); /* until there is a child to pass them to */
    signal(SIGCHLD, SIG_DFL);

    child = fork();
    if (child <= 0) {
        if (child == 0) {
            sigprocmask(SIG_SETMASK, &original, NULL);
            execv(arguments[1], arguments + 1);
        }
        fprintf(stderr, "herdr-mcp-broker: can't run %s: %s\n", arguments[1], strerror(errno));
        _exit(127);
    }
    pid_t guard = start_guard();

    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = pass_on;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < HANDLED_COUNT; i++) sigaction(HANDLED[i], &action, NULL);
    sigprocmask(SIG_UNBLOCK, &handled, NULL);

    /* The child isn't reaped until nobody can signal it any more, so its id can't have been reused. */
    siginfo_t ended;
    do {
        memset(&ended, 0, sizeof ended);
        if (waitid(P_PID, (id_t)child, &ended, WEXITED | WNOWAIT) != 0 && errno != EINTR) return 1;
        /* macOS may report a stopped child here. */
        if (ended.si_code == CLD_STOPPED) sleep(1);
    } while (ended.si_code != CLD_EXITED && ended.si_code != CLD_KILLED && ended.si_code != CLD_DUMPED);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    if (guard > 0) {
        kill(guard, SIGKILL);
        waitpid(guard, NULL, 0);
    }
    waitpid(child, NULL, 0);
    return ended.si_code == CLD_EXITED ? ended.si_status : 128 + ended.si_status;
}
