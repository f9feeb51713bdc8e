/* To preload: the launcher has no name service, as under srun --mpi=pmix. */
int PMPI_Publish_name(void) { return 1; }
