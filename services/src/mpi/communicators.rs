//! What is known of the program's communicators.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU64, Ordering};

use caliper_core::{Node, State};
use caliper_format::{Properties, Type, Value};

use super::lineage;
use super::sessions;
use super::shim::{Group, Shim};

pub(super) struct Communicator {
    pub group: Group,
    /// The same on all its ranks. See [`lineage`].
    pub id: u64,
    /// How many communicators have been made from it, and how many collective operations have begun on it.
    pub children: AtomicU64,
    pub operations: AtomicU64,
    /// `mpi.comm`, inside what describes it.
    pub node: &'static Node,
    /// By pattern from 1 on: `mpi.coll.type` inside that.
    pub collectives: [&'static Node; 4],
    /// The ranks of its peers in `MPI_COMM_WORLD`, unless they are the same.
    list: Option<&'static [u8]>,
}

impl Communicator {
    /// The handle is one that a call has just accepted.
    pub fn of(handle: usize, shim: &Shim, state: &mut State) -> Option<&'static Communicator> {
        static WORLD: AtomicPtr<Communicator> = AtomicPtr::new(std::ptr::null_mut());
        if !shim.is_same(handle, shim.facts.world) {
            return Communicator::noted(handle, shim, state);
        }
        // SAFETY: it is null, or a communicator that is never freed.
        unsafe { WORLD.load(Ordering::Acquire).as_ref() }.or_else(|| {
            let world = Communicator::noted(handle, shim, state)?;
            WORLD.store(std::ptr::from_ref(world).cast_mut(), Ordering::Release);
            Some(world)
        })
    }

    fn noted(handle: usize, shim: &Shim, state: &mut State) -> Option<&'static Communicator> {
        // SAFETY: this thread is in a call to MPI, and each note is a communicator that is never freed.
        unsafe {
            let key = sessions::key(sessions::Note::Communicator, || (shim.call.new_key)());
            (shim.call.note)(handle, key).cast::<Communicator>().as_ref().or_else(|| {
                let new = &*Box::leak(Box::new(sessions::with_world(shim, handle, || {
                    Communicator::new(handle, shim, state)
                })?));
                (shim.call.set_note)(handle, key, std::ptr::from_ref(new).cast());
                Some(new)
            })
        }
    }

    #[cold]
    fn new(handle: usize, shim: &Shim, state: &mut State) -> Option<Communicator> {
        /// 0 and 1 are for `MPI_COMM_WORLD` and `MPI_COMM_SELF` in Caliper.
        static NEXT: AtomicI32 = AtomicI32::new(2);
        let group = shim.group(handle)?;
        let mut add = |outer, name: &str, value: Value<'_>| {
            let attribute = state.attribute(name.as_bytes(), value.value_type(), Properties::SKIP_EVENTS, &[]);
            state.node(outer, attribute, value)
        };
        let size = add(None, "mpi.comm.size", group.size.into());
        let members = if group.is_world != 0 {
            add(Some(size), "mpi.comm.is_world", true.into())
        } else {
            let ranks = shim.world_ranks(handle, &group);
            add(
                Some(size),
                "mpi.comm.list",
                Value::Usr(object::bytes_of_slice(&ranks.iter().map(|&rank| rank as u32).collect::<Vec<_>>())),
            )
        };
        let is_world = shim.is_same(handle, shim.facts.world);
        let id = lineage::identify(handle, &group, shim);
        let identified = add(Some(members), "mpi.comm.id", Value::Uint(id));
        let node =
            add(Some(identified), "mpi.comm", if is_world { 0 } else { NEXT.fetch_add(1, Ordering::Relaxed) }.into());
        let collectives = [1, 2, 3, 4].map(|pattern| add(Some(node), "mpi.coll.type", Value::Int(pattern)));
        let list = (members.value.value_type() == Type::Usr).then(|| members.value.parts().2);
        Some(Communicator { group, id, children: 0.into(), operations: 0.into(), node, collectives, list })
    }

    /// A peer's rank in `MPI_COMM_WORLD`. That of another job's process is negative, as is a `peer` that is no rank.
    pub fn in_world(&self, peer: c_int) -> c_int {
        let listed = self.list.and_then(|list| list.as_chunks().0.get(peer as usize));
        listed.map_or(peer, |&bytes| c_int::from_ne_bytes(bytes))
    }
}
