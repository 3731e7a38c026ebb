// Calls C functions on behalf of whoever holds its standard input and output. wire.py describes
// the messages, and .ci/agents builds it. It opens no socket, and ends when its input does.

#include <stddef.h>
#include <stdint.h>

// Declared here because we build for Android without its headers.
typedef uintptr_t word;
struct pollfd { int fd; short events, revents; };
long read(int, void *, size_t), write(int, const void *, size_t);
int poll(struct pollfd *, unsigned long, int), dup(int), dup2(int, int), pipe(int[2]);
int pthread_create(word *, const void *, void *(*)(void *), void *);
void *realloc(void *, size_t), *memset(void *, int, size_t), free(void *);
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *dlerror(void);
_Noreturn void _exit(int);

enum { SLOT_BITS = 20, SLOT_MASK = (1 << SLOT_BITS) - 1, MOST_ARGUMENTS = 12 };
enum { NUMBER, VALUE, ADDRESS, BYTES, ROOM, SIZED_ROOM, STATUS, NEEDS };
enum { KEEPS = 1, CHECKS = 2 };
enum { ANSWER, FAULT };
enum { NULL_SLOT = 1, FULL_LOAD = 256, FIRST_PATIENCE_MS = 60000, OUT_OF_MEMORY = 12 };

struct frame {
    uint32_t words, id;
    uint16_t answers, load;
    uint32_t patience_ms;
    uint64_t body[];
};
struct reply { uint32_t kind, id; uint64_t size; };
struct put_off { struct frame *frame; struct put_off *next; };

static word slots[1 << SLOT_BITS];
static int output = 1, arrivals[2];
static char *answer;
static size_t answer_size, answer_room;

static void *resized(void *memory, size_t size)
{
    if (!(memory = realloc(memory, size))) _exit(OUT_OF_MEMORY);
    return memory;
}

static int is_readable(int file, int wait_ms)
{
    struct pollfd wanted = {file, 1, 0};
    int count;
    while ((count = poll(&wanted, 1, wait_ms)) < 0) {}  // a driver's signal
    return count;
}

static void take(int file, void *bytes, size_t size, int patience_ms)
{
    for (long count; size; size -= count, bytes = (char *)bytes + count)
        if (!is_readable(file, patience_ms) || (count = read(file, bytes, size)) <= 0) _exit(0);
}

static void give(int file, const void *bytes, size_t size)
{
    for (long count; size; size -= count, bytes = (const char *)bytes + count)
        if ((count = write(file, bytes, size)) <= 0) _exit(0);
}

// A thread of its own, so that it sees the input end or fall silent even while a call hangs, and
// so that the other end can always write.
static void *receive(void *unused)
{
    struct frame head = {.patience_ms = FIRST_PATIENCE_MS};
    for (;;) {
        take(0, &head, sizeof head, head.patience_ms);
        if (!head.words && !head.answers) continue;  // a pulse
        struct frame *frame = resized(0, sizeof head + 8 * (size_t)head.words);
        *frame = head;
        take(0, frame->body, 8 * (size_t)head.words, head.patience_ms);
        give(arrivals[1], &frame, sizeof frame);
    }
}

// Adds zeros to the answer, and gives their offset.
static size_t make_room(size_t size)
{
    size_t start = answer_size;
    answer_size += (size + 7) & ~(size_t)7;
    if (answer_size > answer_room) answer = resized(answer, answer_room = answer_size + 4096);
    memset(answer + start, 0, answer_size - start);
    return start;
}

// Gives the next request.
static uint64_t *call(uint64_t *request, uint32_t id)
{
    const uint64_t head = *request++;
    const word function = slots[head & SLOT_MASK];
    const int flags = head >> 48;
    static word a[MOST_ARGUMENTS];
    uint64_t last = 0;
    int32_t status = function ? 0 : NULL_SLOT;
    unsigned count = 0, rooms = 0;
    for (int left = head >> 40 & 255; left; left--) {
        const int kind = *request & 7;
        const uint64_t value = last = *request++ >> 3;
        word *slot = &slots[value & SLOT_MASK];
        if ((kind == VALUE || kind == NEEDS) && !*slot) status = NULL_SLOT;
        switch (kind) {
        case NUMBER: a[count++] = value; break;
        case VALUE: a[count++] = *slot + (value >> SLOT_BITS); break;
        case ADDRESS: a[count++] = (word)slot; break;
        case STATUS: a[count++] = (word)&status; break;
        case BYTES: a[count++] = (word)request, request += (value + 7) / 8; break;
        case ROOM:
        case SIZED_ROOM: rooms |= 1 << count, a[count++] = make_room(kind == ROOM ? value : *slot);
        }
    }
    for (unsigned i = 0; i < count; i++)  // only now, as the answer may have moved
        if (rooms >> i & 1) a[i] += (word)answer;

    // On these processors, arguments that a function does not take do no harm.
    typedef word any(word, word, word, word, word, word, word, word, word, word, word, word);
    word result = 0;
    if (!status) {
        result = ((any *)function)(
            a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11]);
        if (flags & CHECKS) status = result, result = 0;
    }
    if (flags & KEEPS) slots[head >> SLOT_BITS & SLOT_MASK] = status ? 0 : result;
    if (status) {
        struct { struct reply head; uint32_t function; int32_t status; uint64_t last; } fault = {
            {FAULT, id, 16}, head & SLOT_MASK, status, last};
        give(output, &fault, sizeof fault);
    }
    return request;
}

static void run(struct frame *frame)
{
    answer_size = 0;
    make_room(sizeof(struct reply));
    for (uint64_t *request = frame->body; request < frame->body + frame->words;)
        request = call(request, frame->id);
    *(struct reply *)answer = (struct reply){ANSWER, frame->id, answer_size - sizeof(struct reply)};
    if (frame->answers) give(output, answer, answer_size);
    free(frame);
}

int main(void)
{
    word thread;
    slots[1] = (word)dlopen, slots[2] = (word)dlsym, slots[3] = (word)dlerror;
    output = dup(output);
    dup2(2, 1);  // some drivers print a banner
    if (pipe(arrivals) || pthread_create(&thread, 0, receive, 0)) return 1;
    give(output, sizeof(word) == 8 ? "\0agent 8\n" : "\0agent 4\n", 9);

    // A frame with a load may block. It is put off while others arrive, up to a full load.
    struct put_off *first = 0, **end = &first;
    for (unsigned load = 0;;) {
        if (first && (load >= FULL_LOAD || !is_readable(arrivals[0], 0))) {
            struct put_off *oldest = first;
            if (!(first = oldest->next)) end = &first;
            load -= oldest->frame->load;
            run(oldest->frame);
            free(oldest);
            continue;
        }
        struct frame *frame;
        take(arrivals[0], &frame, sizeof frame, -1);
        if (frame->load) {
            load += frame->load;
            *end = resized(0, sizeof **end);
            **end = (struct put_off){frame, 0};
            end = &(*end)->next;
        } else {
            run(frame);
        }
    }
}

#ifdef __ANDROID__
// What the NDK's start-up file would do: hand the first stack pointer and `main` to libc.
_Noreturn void __libc_init(void *, void *, int (*)(void), void *);

__attribute__((used)) static void begin(void *stack)
{
    static word no_constructors[8];
    __libc_init(stack, 0, main, no_constructors);
}

#if defined(__aarch64__)
__asm__(".globl _start\n_start: mov x29, #0\n mov x30, #0\n mov x0, sp\n b begin");
#elif defined(__arm__)
__asm__(".globl _start\n.type _start, %function\n_start: mov r0, sp\n b begin");
#else
__asm__(".globl _start\n_start: xor %ebp, %ebp\n mov %rsp, %rdi\n and $-16, %rsp\n call begin");
#endif
#endif
