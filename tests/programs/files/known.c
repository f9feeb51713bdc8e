/* known CASE: input and output whose calls and bytes are known. */
#define _GNU_SOURCE
#include <caliper/cali.h>

#include <aio.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define CHECK(fact) ((fact) ? (void) 0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #fact), abort()))

static char bytes[1 << 20];
static volatile int after_call;

APART static int put(int file, size_t count)
{
    CHECK(write(file, bytes, count) == (ssize_t) count);
    return file;
}

static int create(const char* name) { return open(name, O_CREAT | O_RDWR | O_APPEND, 0644); }

APART static void small(int file)
{
    for (int i = 0; i < 300; i++)
        put(file, 8);
}

APART static void large(int file) { put(file, 5000), after_call++; }

/* Two callers at the same depth take turns, through a frame whose size varies. */
APART static void shared(FILE* stream, int room)
{
    volatile char varying[room];
    varying[0] = 'x';
    fputc(varying[0], stream), after_call++;
}

APART static void left(FILE* stream, int room) { shared(stream, room), after_call++; }
APART static void right(FILE* stream, int room) { shared(stream, room), after_call--; }

APART static void dive(int file, int depth) { depth ? dive(file, depth - 1) : (void) put(file, 1), after_call++; }

static void callers(void)
{
    const int file = creat("sizes", 0644);
    CALI_MARK_BEGIN("outer");
    small(file);
    CALI_MARK_BEGIN("inner");
    large(file);
    CALI_MARK_END("inner");
    CALI_MARK_END("outer");
    CHECK(!fsync(file) && !close(file));
    FILE* stream = fopen("turns", "w");
    for (int i = 0; i < 3000; i++)
        (i % 3 ? left : right)(stream, 1 + i % 7 * 16);
    fclose(stream);
    dive(create("deep"), 500);
}

static void names(void)
{
    CHECK(!mkdir("real", 0755) && !symlink("real", "link") && !symlink("link/target", "alias"));
    close(put(create("link/../link/./through"), 1));
    close(put(create("alias"), 2));
    const int folder = open("link", O_DIRECTORY);
    close(put(openat(folder, "at", O_CREAT | O_WRONLY, 0644), 3));
    CHECK(!chdir("link"));
    close(put(create("moved"), 4));
    CHECK(!chdir(".."));
    char pattern[] = "made-XXXXXX";
    close(put(mkstemp(pattern), 5));
    const int unnamed = open("real", O_TMPFILE | O_WRONLY, 0644);
    unnamed < 0 ? (void) puts("no O_TMPFILE") : (void) close(put(unnamed, 6));
    FILE* temporary = tmpfile();
    fwrite(bytes, 1, 7, temporary), fclose(temporary);
    const int deleted = create("deleted");
    unlink("deleted"), close(put(dup(deleted), 8));
    close(put(create("kept (deleted)"), 9));
    const int renamed = put(create("old"), 10);
    rename("old", "new"), close(put(renamed, 11));
    const int first = create("first"), second = create("second");
    put(fcntl(first, F_DUPFD, 100), 12), put(second, 13), put(dup2(first, second), 12);
    put(1, 14);

    struct stat status;
    CHECK(open("link/none/missing", O_RDONLY) < 0 && errno == ENOENT && !fopen("real/none/missing", "r"));
    CHECK(!stat("alias", &status) && !lstat("alias", &status) && !fstatat(folder, "../real/target", &status, 0));
    const char* volatile nowhere = (const char*) 8;
    CHECK(stat(nowhere, &status) && errno == EFAULT && faccessat(folder, nowhere, -1, 0) && errno == EINVAL);
    CHECK(write(99, bytes, 1) < 0 && errno == EBADF);
}

static void odd_names(void) { close(put(create("a\xff\n,=\\ b"), 3)); }

/* Each file gets the number that the one before has had. */
static void reuse(void)
{
    FILE* stream = fopen("a", "w");
    const int number = put(fileno(stream), 1);
    CHECK(fileno(stream = freopen("b", "w", stream)) == number);
    put(number, 2), fclose(stream);
    CHECK(syscall(SYS_openat, AT_FDCWD, "c", O_CREAT | O_WRONLY, 0644) == number);
    put(number, 3), closefrom(number);
    CHECK(syscall(SYS_openat, AT_FDCWD, "d", O_CREAT | O_WRONLY, 0644) == number);
    syscall(SYS_close, put(number, 4));
    DIR* folder = opendir(".");
    CHECK(dirfd(folder) == number && !closedir(folder));
    CHECK(syscall(SYS_openat, AT_FDCWD, "e", O_CREAT | O_WRONLY, 0644) == number);
    syscall(SYS_close, put(number, 5));
    int ends[2];
    CHECK(!pipe(ends) && ends[0] == number && read((put(ends[1], 6), number), bytes, 99) == 6);
    syscall(SYS_close, ends[0]), syscall(SYS_close, ends[1]);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && put(number, 7));
    openpty(&ends[0], &ends[1], NULL, NULL, NULL) ? (void) puts("no terminal") : (void) put(ends[1], 8);

    const int file = create("parent");
    if (!vfork())
        put(dup2(create("child"), file), 9), _exit(0);
    wait(NULL), put(file, 10);
}

static void vectors(void)
{
    const int from = put(open("from", O_CREAT | O_RDWR, 0644), 1000), to = creat("to", 0644);
    struct iovec parts[] = { { bytes, 10 }, { bytes, 20 } };
    CHECK(!lseek(from, 0, SEEK_SET) && readv(from, parts, 2) == 30 && writev(to, parts, 2) == 30);
    CHECK(pread(from, bytes, 99, 960) == 40 && pwrite(to, bytes, 40, 0) == 40);
    CHECK(sendfile(to, from, NULL, 100) == 100 && copy_file_range(from, NULL, to, NULL, 200, 0) == 200);
    int ends[2];
    CHECK(!pipe(ends) && splice(from, NULL, ends[1], NULL, 300, 0) == 300 && splice(ends[0], NULL, to, NULL, 300, 0) == 300);
    for (int writes = 0; writes < 2; writes++) {
        struct aiocb request = { .aio_fildes = writes ? to : from, .aio_buf = bytes, .aio_nbytes = 400 };
        CHECK(!(writes ? aio_write : aio_read)(&request));
        while (aio_error(&request) == EINPROGRESS)
            usleep(100);
        CHECK(aio_return(&request) == 400);
    }
}

static void streams(void)
{
    FILE* stream = fopen("text", "w");
    for (int i = 0; i < 1000; i++)
        fprintf(stream, "%04d\n", i);
    fflush(stream), fclose(stream);
    stream = fopen("text", "r");
    int number;
    CHECK(ungetc(fgetc(stream), stream) == '0' && fgets(bytes, 99, stream));
    CHECK(ungetc(fgetc(stream), stream) == '0' && fscanf(stream, "%d", &number) == 1);
    while (fread(bytes, 1, 700, stream))
        ;
    fclose(stream);

    stream = fopen("inline", "w+");
    for (int i = 0; i < 10000; i++)
        i % 1000 == 500 ? fprintf(stream, "%d", i % 10) : putc_unlocked('x', stream);
    rewind(stream);
    for (int i = 0; i < 9000; i++)
        getc_unlocked(stream);
    fclose(stream);
    stream = fopen("never closed", "w");
    for (int i = 0; i < 5000; i++)
        putc_unlocked('x', stream);

    stream = fopen("unbuffered", "w");
    setbuf(stream, NULL), fwrite(bytes, 1, 8, stream);
    stream = fmemopen(bytes, 99, "w");
    fputs("in memory", stream), fclose(stream);
    while (scanf("%d", &number) == 1)
        ;
}

static void* share(void* stream)
{
    for (int i = 0; i < 20000; i++)
        fwrite(bytes, 8, 1, stream);
    for (int i = 0; i < 200; i++) {
        char name[32];
        sprintf(name, "file-%d", i % 10);
        close(put(create(name), 1 + i % 10));
    }
    return NULL;
}

static void threads(void)
{
    pthread_t all[4];
    FILE* stream = fopen("common", "w");
    for (int i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, share, stream);
    for (int i = 0; i < 4; i++)
        cali_flush(0), pthread_join(all[i], NULL);
    fclose(stream);
}

static void children(void)
{
    const int file = put(create("both"), 1);
    if (!fork()) {
        CALI_MARK_BEGIN("child");
        close(put(file, 20)), put(create("own"), 300);
        CALI_MARK_END("child");
        exit(0);
    }
    wait(NULL), put(file, 4000);
}

static void windows(void)
{
    const int file = put(create("file"), 1);
    cali_flush(CALI_FLUSH_CLEAR_BUFFERS);
    put(file, 20), cali_pause();
    close(put(file, 300)), put(create("other"), 4000), cali_resume();
    put(file, 50000);
}

/* Names that do not exist cost no time on any file system. */
static void many(long count)
{
    char name[64];
    mkdir("early", 0755);
    for (int i = 0; i < 100; i++)
        sprintf(name, "early/%d", i), close(put(create(name), 100));
    for (long i = 0; i < count; i++)
        sprintf(name, "none/%ld/%ld", i / 5, i), access(name, F_OK);
    for (int i = 0; i < 50; i++)
        sprintf(name, "/proc/self/fdinfo/%d", i), access(name, F_OK);
    put(open("/dev/null", O_WRONLY), sizeof bytes);
    close(put(create("late"), 100000));
}

int main(int argc, char** argv)
{
    cali_init();
#define CASE(name) argc > 1 && !strcmp(argv[1], #name) ? name() : (void) 0
    CASE(callers), CASE(names), CASE(odd_names), CASE(reuse), CASE(vectors), CASE(streams), CASE(threads);
    CASE(children), CASE(windows);
    if (argc > 2)
        many(atol(argv[2]));
}
