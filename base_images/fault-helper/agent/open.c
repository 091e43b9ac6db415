/* Preloaded into test commands, so that processes which write SDK output by hand never overwrite each other.
 *
 * Each that opens ANTITHESIS_SDK_LOCAL_OUTPUT gets a file of its own, and sdk.jsonl is only appended to.
 */

extern int openat(int, const char *, int, ...), getpid(void), snprintf(char *, unsigned long, const char *, ...);
extern int strncmp(const char *, const char *, unsigned long), *__errno_location(void);
extern char *strstr(const char *, const char *);

enum { HERE = -100, WRITES = 03, CREATE = 0100, EXCLUSIVE = 0200, TRUNCATE = 01000, APPEND = 02000, EXISTS = 17 };
#define LEASED "/topo/open/"
#define OUTPUT_FOLDERS "/topo/sdk/"
#define STARTS_WITH(text, start) (strncmp(text, start, sizeof start - 1) == 0)

static int open_own_file(const char *service, int flags) {
    static int count;
    char path[512];
    int file;
    do {
        snprintf(path, sizeof path, "/topo/messages/%s/%d-%d", service, getpid(), count++);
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

/* AddressSanitizer would refuse to start after a preloaded library. */
const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
