// Prints "ready PID", and then a line for each signal that it handles and each line that it reads.
//
// With "stoppable", it leaves the signals of job control alone. With "own-group", it starts a
// process group. It exits with status 7 at the end of its input.

#include <cstdio>
#include <cstring>

#include <signal.h>
#include <unistd.h>

void print(int signal, siginfo_t *info, void *) {
    char line[32];
    int length = info->si_code == SI_QUEUE ? sprintf(line, "%d with %d\n", signal, info->si_int) : sprintf(line, "%d\n", signal);
    write(1, line, length);
}

int main(int count, char **arguments) {
    auto has = [&](const char *mode) { return count > 1 && !strcmp(arguments[1], mode); };
    if (has("own-group")) setpgid(0, 0);
    struct sigaction action = {};
    action.sa_sigaction = print, action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigfillset(&action.sa_mask);
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        if (!has("stoppable") || signal < SIGCONT || signal > SIGTTOU) sigaction(signal, &action, nullptr);
    dprintf(1, "ready %d\n", getpid());
    for (char line[99]; fgets(line, sizeof line, stdin);) dprintf(1, "read %s", line);
    return 7;
}
