/* sessions STEPS [CONFIG]: each letter is a step.
     I F  MPI_Init, MPI_Finalize
     S E  opens a session, closes the latest
     s w  sends 8 bytes to the next rank of the world, on a communicator of the latest session that has the ranks in reverse
          order, or on MPI_COMM_WORLD
     m f  starts a manager with CONFIG, flushes it
     r    is only in the region "step", as s and w are too */
#include <caliper/cali-manager.h>
#include <caliper/cali.h>

#include <mpi.h>

static void pass_on(MPI_Comm comm, int direction)
{
    int rank, size, numbers[2] = { 0 };
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    CALI_MARK_BEGIN("step");
    MPI_Sendrecv_replace(numbers, 2, MPI_INT, (rank + size + direction) % size, 0, (rank + size - direction) % size, 0, comm,
                         MPI_STATUS_IGNORE);
    CALI_MARK_END("step");
}

int main(int argc, char** argv)
{
    cali_ConfigManager manager;
#ifdef MPI_SESSION_NULL
    MPI_Session sessions[4];
    int count = 0;
#endif
    for (const char* step = argv[1]; *step; step++)
        switch (*step) {
        case 'I': MPI_Init(NULL, NULL); break;
        case 'F': MPI_Finalize(); break;
        case 'w': pass_on(MPI_COMM_WORLD, 1); break;
        case 'r': CALI_WRAP_STATEMENT("step", (void) 0); break;
        case 'f': cali_ConfigManager_flush(&manager); break;
        case 'm':
            cali_ConfigManager_new(&manager);
            cali_ConfigManager_add(&manager, argv[argc - 1]);
            cali_ConfigManager_start(&manager);
            break;
#ifdef MPI_SESSION_NULL
        case 'S': MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &sessions[count++]); break;
        case 'E': MPI_Session_finalize(&sessions[--count]); break;
        case 's': {
            MPI_Group all, reversed;
            MPI_Comm comm;
            const char tag[] = { (char) ('a' + (step - argv[1])), 0 };
            int size;
            MPI_Group_from_session_pset(sessions[count - 1], "mpi://WORLD", &all);
            MPI_Group_size(all, &size);
            MPI_Group_range_incl(all, 1, (int[][3]) { { size - 1, 0, -1 } }, &reversed);
            MPI_Comm_create_from_group(reversed, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
            pass_on(comm, -1);
            MPI_Comm_free(&comm);
            MPI_Group_free(&reversed);
            MPI_Group_free(&all);
        }
#endif
        }
    return 0;
}
