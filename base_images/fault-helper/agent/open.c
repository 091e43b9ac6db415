/* Preloaded into test commands, so that processes which write SDK output to a file never overwrite each other.
 *
 * Each that opens ANTITHESIS_SDK_LOCAL_OUTPUT gets a file of its own, and sdk.jsonl is only appended to.
 * A static program is beyond our reach, so each program that is started gets the next of SLOTS leased paths.
 */

extern int openat(int, const char *, int, ...), getpid(void), close(int), *__errno_location(void);
extern int snprintf(char *, unsigned long, const char *, ...), strncmp(const char *, const char *, unsigned long);
extern long write(int, const void *, unsigned long), lseek(int, long, int), syscall(long, ...);
extern unsigned long strcspn(const char *, const char *);
extern char *strstr(const char *, const char *), **environ;

enum { HERE = -100, WRITE = 01, WRITES = 03, CREATE = 0100, EXCLUSIVE = 0200, TRUNCATE = 01000, APPEND = 02000 };
enum { EXISTS = 17, FROM_HERE = 1, SYS_EXECVE = 59, LONGEST_PATH = 512, MOST_VARIABLES = 1024 };
#define LEASED ROOT "/open/"
#define SETTING "ANTITHESIS_SDK_LOCAL_OUTPUT=" LEASED
#define OUTPUT_FOLDERS ROOT "/sdk/"
#define STARTS_WITH(text, start) (strncmp(text, start, sizeof start - 1) == 0)
/* For `%.*s`. A leased path's name is SERVICE or SERVICE+SLOT. */
#define SERVICE_OF(name) (int)strcspn(name, "+"), name

static int open_own_file(const char *leased_name, int flags) {
    static int count;
    char path[LONGEST_PATH];
    int file;
    do {
        snprintf(path, sizeof path, ROOT "/messages/%.*s/%d-%d", SERVICE_OF(leased_name), getpid(), count++);
        file = openat(HERE, path, flags | CREATE | EXCLUSIVE, 0666);
    } while (file < 0 && *__errno_location() == EXISTS);
    return file;
}

int open(const char *path, int flags, int mode) {
    if (path && (flags & WRITES)) {
        if (STARTS_WITH(path, LEASED)) return open_own_file(path + sizeof LEASED - 1, flags);
        if (STARTS_WITH(path, OUTPUT_FOLDERS) && strstr(path, "/sdk.jsonl")) flags = flags & ~TRUNCATE | APPEND;
    }
    return openat(HERE, path, flags, mode);
}

int open64(const char *path, int flags, int mode) { return open(path, flags, mode); }

static long next_slot(const char *leased_name) {
    char path[LONGEST_PATH];
    snprintf(path, sizeof path, ROOT "/messages/%.*s/.turns", SERVICE_OF(leased_name));
    int file = openat(HERE, path, WRITE | APPEND);
    long turn = write(file, ".", 1) == 1 ? lseek(file, 0, FROM_HERE) : 0;
    close(file);
    return turn % SLOTS;
}

/* It may run after vfork, so it allocates nothing. */
int execve(const char *program, char **arguments, char **variables) {
    char setting[LONGEST_PATH], *changed[MOST_VARIABLES];
    for (int at = 0; variables && at < MOST_VARIABLES; at++) {
        changed[at] = variables[at];
        if (!variables[at]) return syscall(SYS_EXECVE, program, arguments, changed);
        if (STARTS_WITH(variables[at], SETTING)) {
            const char *name = variables[at] + sizeof SETTING - 1;
            snprintf(setting, sizeof setting, SETTING "%.*s+%ld", SERVICE_OF(name), next_slot(name));
            changed[at] = setting;
        }
    }
    return syscall(SYS_EXECVE, program, arguments, variables);
}

int execv(const char *program, char **arguments) { return execve(program, arguments, environ); }

/* AddressSanitizer would refuse to start after a preloaded library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
