//! The library's own messages between ranks, on a communicator of its own. Only [`Link::new`] waits for a rank.

use std::time::Duration;

use caliper_core::{os, tls};
use caliper_query::Position;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shim::Shim;

type WithPayload<T> = (T, Vec<u8>);

/// An `MPI_Request` that the shim has allocated.
pub(super) struct Operation(&'static Shim, usize);

impl Operation {
    fn new(shim: &'static Shim, address: usize) -> Operation {
        assert!(address != 0, "there is no memory for a request");
        Operation(shim, address)
    }

    pub fn is_done(&self) -> bool {
        // SAFETY: it is the shim's, and MPI is up.
        unsafe { (self.0.call.is_done)(self.1) != 0 }
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        // SAFETY: the shim has it from `malloc`, and it is done.
        unsafe { libc::free(self.1 as *mut _) };
    }
}

/// Waits a little longer each time, and leaves the CPU to ranks that share it.
#[derive(Default)]
pub(super) struct Pause(u32);

impl Pause {
    pub fn wait(&mut self) {
        self.0 = self.0.saturating_add(1);
        match self.0 {
            ..20 => std::thread::yield_now(),
            round => tls::outside(|| os::sleep(Duration::from_micros(round.min(500).into()))),
        }
    }
}

/// Only a thread that may call MPI uses it.
pub(super) struct Link {
    pub position: Position,
    shim: &'static Shim,
    handle: usize,
    sending: Vec<(Operation, Vec<u8>)>,
}

impl Link {
    /// Every rank of the communicator must be known to do this now. It fails on all if MPI has no communicator left.
    pub fn new(shim: &'static Shim, communicator: usize, position: Position) -> Option<Link> {
        // SAFETY: the handle is valid.
        let handle = unsafe { (shim.call.connect)(communicator) };
        // SAFETY: such a shim has given an operation.
        while handle != 0 && shim.names.is_none() && unsafe { (shim.call.is_done)(handle) } == 0 {
            std::thread::yield_now();
        }
        (handle != 0).then(|| Link { position, shim, handle, sending: Vec::new() })
    }

    pub fn post(&mut self, rank: u32, message: &impl Serialize) {
        self.post_with(rank, message, Vec::new());
    }

    /// Sends a message, and many bytes that are not copied.
    pub fn post_with(&mut self, rank: u32, message: &impl Serialize, payload: Vec<u8>) {
        let bytes = attach(message, payload);
        let words = (bytes.len() / 8).try_into().expect("a message has less than 16 GiB");
        // SAFETY: the bytes stay until the operation is done.
        let operation = unsafe { (self.shim.call.send)(self.handle, rank as _, bytes.as_ptr(), words) };
        self.sending.push((Operation::new(self.shim, operation), bytes));
    }

    pub fn has_sent_all(&mut self) -> bool {
        self.sending.retain(|(operation, _)| !operation.is_done());
        self.sending.is_empty()
    }

    /// A message that is there, from one rank or any. It is `None` if another release of the library has sent it.
    pub fn poll<T: DeserializeOwned>(&self, rank: Option<u32>) -> Option<(u32, Option<T>)> {
        self.poll_with(rank).map(|(rank, found)| (rank, found.map(|(message, _)| message)))
    }

    /// The same with its payload.
    pub fn poll_with<T: DeserializeOwned>(&self, rank: Option<u32>) -> Option<(u32, Option<WithPayload<T>>)> {
        let mut rank = rank.map_or(-1, |rank| rank as _);
        // SAFETY: the communicator is valid, and the buffer has the message's length.
        unsafe {
            let words = (self.shim.call.probe)(self.handle, &mut rank);
            let mut bytes = vec![0; usize::try_from(words).ok()? * 8];
            (self.shim.call.receive)(self.handle, rank, bytes.as_mut_ptr(), words);
            Some((rank as u32, detach(bytes)))
        }
    }

    pub fn barrier(&self) -> Operation {
        // SAFETY: the communicator is valid.
        Operation::new(self.shim, unsafe { (self.shim.call.barrier)(self.handle) })
    }

    /// Once it has sent all.
    pub fn close(self) {
        // SAFETY: nothing uses the communicator any more.
        unsafe { (self.shim.call.disconnect)(self.handle) };
    }
}

/// Appends a message to a payload, and then the payload's length as the last of a whole number of words. A large payload
/// stays where it is, and a copy would cost a page fault for every 4 KiB.
pub(crate) fn attach(message: &impl Serialize, mut payload: Vec<u8>) -> Vec<u8> {
    let (length, message) = (payload.len(), postcard::to_stdvec(message).unwrap_or_default());
    let padded = (length + message.len()).next_multiple_of(8);
    payload.reserve_exact(padded + 8 - length);
    payload.extend(message);
    payload.resize(padded, 0);
    payload.extend((length as u64).to_le_bytes());
    payload
}

/// The message and the payload that [`attach`] has joined.
pub(crate) fn detach<T: DeserializeOwned>(mut bytes: Vec<u8>) -> Option<WithPayload<T>> {
    let (rest, length) = bytes.split_last_chunk()?;
    let length = u64::from_le_bytes(*length).try_into().ok()?;
    let message = postcard::from_bytes(rest.get(length..)?).ok()?;
    bytes.truncate(length);
    Some((message, bytes))
}

/// Bytes that are sent as they are.
#[derive(Clone, Debug, Default)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> serde::Deserialize<'de> for Bytes {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Bytes(bytes.to_vec()))
    }
}
