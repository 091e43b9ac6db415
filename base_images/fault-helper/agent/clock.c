/* Preloaded into a node's programs, to add an offset to their wall clock.
 *
 * It never allocates, because allocators ask for the time while they start: libfaketime hangs
 * mongod for that reason. It includes no headers, so that the helper needs none.
 */

typedef struct { long seconds, fraction; } Time;

extern void *dlsym(void *, const char *), *dlvsym(void *, const char *, const char *);
extern char *getenv(const char *);
extern long atol(const char *);
extern int *__errno_location(void);

#define NEXT ((void *)-1)
#define BILLION 1000000000L
enum { REALTIME = 0, REALTIME_COARSE = 5, MONOTONIC_COARSE = 6, TAI = 11 };
enum { SYS_READ = 0, SYS_OPEN = 2, SYS_CLOSE = 3, SYS_FUTEX = 202 };
enum { CLOSE_ON_EXEC = 02000000, FUTEX_REALTIME = 256 };

/* Declares `real`, the C library's function of this name. */
#define REAL(type, name) static type (*real)(); if (!real) real = dlsym(NEXT, name)

static int true_time(int clock, Time *time) {
    REAL(int, "clock_gettime");
    return real(clock, time);
}

static long true_syscall(long number, long a, long b, long c, long d, long e, long f) {
    REAL(long, "syscall");
    return real(number, a, b, c, d, e, f);
}

/* In nanoseconds. The file holds milliseconds, and is read at most ten times a second. */
static long offset(void) {
    static long known, read_at;
    Time now;
    true_time(MONOTONIC_COARSE, &now);
    long tick = now.seconds * 10 + now.fraction / (BILLION / 10);
    if (tick == read_at) return known;

    char text[32] = {0};
    int error = *__errno_location();
    long file = true_syscall(SYS_OPEN, (long)getenv("TOPO_CLOCK_FILE"), CLOSE_ON_EXEC, 0, 0, 0, 0);
    if (file >= 0) {
        if (true_syscall(SYS_READ, file, (long)text, sizeof text - 1, 0, 0, 0) > 0) known = atol(text) * 1000000;
        true_syscall(SYS_CLOSE, file, 0, 0, 0, 0, 0);
        read_at = tick;
    }
    *__errno_location() = error;
    return known;
}

static void move(Time *time, long by) {
    long fraction = time->fraction + by % BILLION + BILLION;
    time->seconds += by / BILLION + fraction / BILLION - 1;
    time->fraction = fraction % BILLION;
}

int clock_gettime(int clock, Time *time) {
    int failed = true_time(clock, time);
    if (!failed && (clock == REALTIME || clock == REALTIME_COARSE || clock == TAI)) move(time, offset());
    return failed;
}

int gettimeofday(Time *time, void *zone) {
    if (!time) return 0;
    clock_gettime(REALTIME, time);
    time->fraction /= 1000;
    return 0;
}

long time(long *copy) {
    Time now;
    clock_gettime(REALTIME, &now);
    if (copy) *copy = now.seconds;
    return now.seconds;
}

/* The kernel knows nothing of the offset, so it comes off each wall-clock deadline. Those are told
 * by their size: a monotonic deadline counts from boot, and the largest ones mean "never". */
static Time *true_deadline(Time *deadline, Time *copy) {
    if (!deadline || deadline->seconds < BILLION / 10 || deadline->seconds > 100 * BILLION) return deadline;
    *copy = *deadline;
    move(copy, -offset());
    return copy;
}

#define WITH_DEADLINE(name, parameters, ...) \
    int name parameters { REAL(int, #name); Time copy; deadline = true_deadline(deadline, &copy); return real(__VA_ARGS__); }

WITH_DEADLINE(clock_nanosleep, (int clock, int flags, Time *deadline, Time *left), clock, flags, deadline, left)
WITH_DEADLINE(pthread_cond_clockwait, (void *condition, void *mutex, int clock, Time *deadline), condition, mutex, clock, deadline)
WITH_DEADLINE(pthread_mutex_timedlock, (void *mutex, Time *deadline), mutex, deadline)
WITH_DEADLINE(sem_timedwait, (void *semaphore, Time *deadline), semaphore, deadline)

int pthread_cond_timedwait(void *condition, void *mutex, Time *deadline) {
    /* dlsym would find the version from before 2003. */
    static int (*real)();
    if (!real) real = dlvsym(NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
    Time copy;
    return real(condition, mutex, true_deadline(deadline, &copy));
}

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    Time copy;
    if (number == SYS_FUTEX && (b & FUTEX_REALTIME)) d = (long)true_deadline((Time *)d, &copy);
    return true_syscall(number, a, b, c, d, e, f);
}
