//! Passes numbers around a ring of ranks. Try `CALI_CONFIG=runtime-report,profile.mpi mpirun -n 4 ring`.

use mpi::collective::SystemOperation;
use mpi::point_to_point::send_receive;
use mpi::traits::{Communicator, CommunicatorCollectives};

fn main() {
    let universe = mpi::initialize().expect("MPI starts only here");
    caliper::function!();
    let world = universe.world();
    let neighbour = |distance| world.process_at_rank((world.rank() + distance) % world.size());

    let mut number = world.rank();
    for _ in 0..100 {
        caliper::region!("pass");
        (number, _) = send_receive(&(number + 1), &neighbour(1), &neighbour(world.size() - 1));
    }

    let mut sum = 0;
    world.all_reduce_into(&number, &mut sum, SystemOperation::sum());
    if world.rank() == 0 {
        println!("The numbers add up to {sum}.");
    }
}
