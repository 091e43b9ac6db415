/* topo's stand-in for Antithesis's libvoidstar.so, which every SDK prefers to its output file.
 *
 * It is compiled for each service, with FOLDER, SEED and COVERAGE. It needs no C library, so any program
 * can load it, and it keeps no descriptor, so no program can close one.
 */

typedef unsigned long Word;

enum { SYS_WRITE = 1, SYS_OPEN = 2, SYS_CLOSE = 3, SYS_LSEEK = 8, SYS_WRITEV = 20, SYS_GETPID = 39, SYS_MKDIR = 83 };
enum { APPEND_ONLY = 01 | 02000 | 02000000, FROM_HERE = 1 };
#define GOLDEN_RATIO 0x9e3779b97f4a7c15UL

static long call(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return result;
}

/* One write keeps it whole among other writers. The first newline ends any line that a kill cut short. */
void fuzz_json_data(const char *message, Word length) {
    struct { const char *start; Word length; } parts[3] = {{"\n", 1}, {message, length}, {"\n", 1}};
    long file = call(SYS_OPEN, (long)FOLDER "/library", APPEND_ONLY, 0);
    /* Making a folder needs no descriptor, which may be just what is lacking. */
    if (call(SYS_WRITEV, file, (long)parts, 3) != length + 2) call(SYS_MKDIR, (long)FOLDER "/lost", 0777, 0);
    call(SYS_CLOSE, file, 0, 0);
}

/* Counts the service's processes that have asked for a random number, from 1. */
static Word next_process(void) {
    long file = call(SYS_OPEN, (long)FOLDER "/.count", APPEND_ONLY, 0);
    call(SYS_WRITE, file, (long)".", 1);
    long count = call(SYS_LSEEK, file, 0, FROM_HERE);
    call(SYS_CLOSE, file, 0, 0);
    return count;
}

/* SplitMix64's finishing step. */
static Word mix(Word bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9UL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebUL;
    return bits ^ bits >> 31;
}

static Word fetch_and_add(Word *place, Word amount) {
    __asm__ volatile("lock; xaddq %0, (%1)" : "+r"(amount) : "r"(place) : "memory");
    return amount;
}

Word fuzz_get_random(void) {
    static Word stream, drawn;
    static long owner;
    /* A forked process must not repeat its parent's numbers. */
    long process = call(SYS_GETPID, 0, 0, 0);
    if (process != owner) {
        stream = mix(SEED + next_process());
        owner = process;
    }
    return mix(stream + GOLDEN_RATIO * fetch_and_add(&drawn, 1));
}

void fuzz_flush(void) {}

enum { EDGE_SLOTS = 1 << 22 };

/* Tells the collector of each edge once. Not every caller stops asking when it is told to. */
static void cover(Word edge) {
    static char is_told[EDGE_SLOTS];
    unsigned slot = mix(edge) % EDGE_SLOTS;
    if (!COVERAGE || is_told[slot]) return;
    is_told[slot] = 1;
    long file = call(SYS_OPEN, (long)FOLDER "/.edges", APPEND_ONLY, 0);
    call(SYS_WRITE, file, (long)&slot, sizeof slot);
    call(SYS_CLOSE, file, 0, 0);
}

/* A module's edges must have the same numbers in every process, whatever else it loads. */
Word init_coverage_module(Word edges, const char *symbols) {
    Word hash = edges;
    while (symbols && *symbols) hash = mix(hash + *symbols++);
    return mix(hash) >> 34 << 32;
}

/* False asks not to hear of the edge again. */
_Bool notify_coverage(Word edge) {
    cover(edge);
    return 0;
}

void __sanitizer_cov_trace_pc_guard_init(unsigned *start, unsigned *stop) {
    unsigned first = mix(stop - start) >> 34;
    for (unsigned *guard = start; COVERAGE && guard < stop; guard++) *guard = first + (guard - start) + 1;
}

void __sanitizer_cov_trace_pc_guard(unsigned *guard) {
    if (!*guard) return;
    cover(*guard);
    *guard = 0;
}

void __sanitizer_cov_trace_pc_guard_internal(unsigned *guard, Word edge) { __sanitizer_cov_trace_pc_guard(guard); }
