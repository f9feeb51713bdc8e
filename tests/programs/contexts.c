/* Gives jobs to a worker that is in a region of its own, and runs one itself. With an argument it misuses the calls. */
#include <caliper/cali.h>
#include <pthread.h>
#include <unistd.h>

static void job(cali_context_t context)
{
    cali_enter_context(context);
    cali_begin_region("job");
    usleep(20000);
    cali_end_region("job");
    usleep(10000);
    cali_leave_context();
}

static void* worker(void* jobs)
{
    cali_begin_region("worker");
    for (int number = 0; number < 3; number++)
        job(((cali_context_t*) jobs)[number]);
    cali_begin_region("own");
    cali_end_region("own");
    cali_end_region("worker");
    return NULL;
}

int main(int count, char** arguments)
{
    cali_context_t jobs[3];
    pthread_t thread;
    (void) arguments;
    if (count > 1) {
        cali_leave_context();
        cali_enter_context(7);
        cali_begin_region("left");
        cali_leave_context();
    }
    jobs[0] = cali_current_context();
    cali_begin_region("main");
    for (int number = 1; number < 3; number++) {
        const char* name = number == 1 ? "first" : "second";
        cali_begin_region(name);
        jobs[number] = cali_current_context();
        cali_end_region(name);
    }
    pthread_create(&thread, NULL, worker, jobs);
    job(jobs[2]);
    pthread_join(thread, NULL);
    cali_end_region("main");
    return 0;
}
