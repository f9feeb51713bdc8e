//! Finds the messages in a call to MPI, and tells the channels.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use caliper_core::{CallContext, State, clock, tls};
use smallvec::SmallVec;

use super::calls::Call;
use super::communicators::Communicator;
use super::lineage;
use super::presence;
use super::requests::{AllKnown, Known, Requests};
use super::sends;
use super::sessions;
use super::shapes::{Among, Amount, Completed, Envelope, Pattern, Shape};
use super::shim::{Arrival, Shim};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Sent,
    Received,
    Collective(Pattern),
}

#[derive(Clone, Copy)]
pub(super) struct Message {
    /// The number of the function that has begun it.
    pub function: usize,
    pub kind: Kind,
    pub communicator: &'static Communicator,
    /// Or the root.
    pub peer: c_int,
    pub tag: c_int,
    pub bytes: i64,
    /// Of a receive, its place among those that the process has posted, which is the order in which they get their
    /// messages. Of a collective operation, its place among those of its communicator.
    pub order: u64,
    /// When a receive was posted, by the monotonic clock, if another call has done that.
    pub posted: Option<u64>,
}

/// What a call has waited for without receiving it: a message that it has probed, or a collective operation that an earlier
/// call has begun.
pub(super) struct Awaited(pub Message);

fn next_order(kind: Kind, communicator: &Communicator) -> u64 {
    static POSTED: AtomicU64 = AtomicU64::new(0);
    match kind {
        Kind::Sent => 0,
        Kind::Received => POSTED.fetch_add(1, Ordering::Relaxed),
        Kind::Collective(_) => communicator.operations.fetch_add(1, Ordering::Relaxed),
    }
}

fn notify(state: &mut State, news: &dyn std::any::Any) {
    state.notify(|channel, is_active| is_active && channel.plan.has(&super::MESSAGES), news);
}

/// The nanoseconds from a request for a message to the call that has completed it, with that message.
pub(super) struct Gap(pub u64, pub Message);

/// A request or a matched message of the program.
#[derive(Clone, Copy)]
struct Open {
    message: Message,
    persists: bool,
    /// Whether the message is as its receive has described it, since the status will not tell.
    is_as_posted: bool,
    /// Whether it is a persistent request that has not been started.
    is_idle: bool,
    /// See [`now`].
    since: u64,
}

/// How many channels want messages.
pub(super) static DEMAND: AtomicUsize = AtomicUsize::new(0);
/// Whether any has wanted to know for how long a request was open.
pub(super) static WANTS_AGES: AtomicBool = AtomicBool::new(false);
static REQUESTS: Requests<Open> = Requests::new();
static MATCHED: Requests<Open> = Requests::new();

/// Lets a call go on, and tells of its messages as far as any channel wants them.
#[inline(always)]
pub(super) fn follow(call: &mut Call<'_>) -> usize {
    call.function.awaited.before(call.arguments);
    let returned =
        sends::follow(call, |call| if DEMAND.load(Ordering::Relaxed) > 0 { traced(call) } else { call.proceed() });
    if returned as c_int == 0 || call.is_fortran() {
        call.function.awaited.after(call.arguments);
    }
    returned
}

/// By the monotonic clock, if that is of use.
fn now() -> u64 {
    if WANTS_AGES.load(Ordering::Relaxed) { clock::monotonic() } else { 0 }
}

/// A call's arguments. Each is read only where MPI reads or writes it too.
pub(super) struct Reading<'a> {
    pub call: &'a Call<'a>,
    pub shim: &'static Shim,
}

impl Reading<'_> {
    pub fn int(&self, position: usize) -> c_int {
        self.call.arguments[position] as c_int
    }

    fn int_at(&self, position: usize, index: usize) -> c_int {
        // SAFETY: see the struct.
        unsafe { std::ptr::with_exposed_provenance::<c_int>(self.call.arguments[position]).add(index).read() }
    }

    /// An `MPI_Count` in a large-count form, and else an `int`.
    fn count(&self, position: usize) -> i64 {
        if self.call.is_large() { self.call.arguments[position] as i64 } else { self.int(position).into() }
    }

    fn count_at(&self, position: usize, index: usize) -> i64 {
        if !self.call.is_large() {
            return self.int_at(position, index).into();
        }
        // SAFETY: see the struct.
        unsafe { std::ptr::with_exposed_provenance::<i64>(self.call.arguments[position]).add(index).read() }
    }

    pub fn handle_at(&self, position: usize, index: usize) -> usize {
        let first = self.call.arguments[position];
        // SAFETY: see the struct.
        unsafe { self.shim.handle_at(if first == 0 { 0 } else { first + index * self.shim.facts.handle_size }) }
    }

    /// The position of the requests, and their number.
    pub fn requests(&self, has_count: bool) -> (usize, usize) {
        if has_count { (1, self.int(0).max(0) as usize) } else { (0, 1) }
    }

    fn bytes(&self, count: i64, datatype: usize) -> i64 {
        // SAFETY: the call has accepted the datatype.
        if count > 0 { count.saturating_mul(unsafe { (self.shim.call.type_size)(datatype) }) } else { 0 }
    }

    fn message(&self, kind: Kind, communicator: usize, state: &mut State) -> Option<Message> {
        let communicator = Communicator::of(self.call.arguments[communicator], self.shim, state)?;
        let (function, order) = (self.call.function.number, next_order(kind, communicator));
        Some(Message { function, kind, communicator, peer: 0, tag: 0, bytes: 0, order, posted: None })
    }

    /// Tells of the message that a probe has waited for.
    fn probed(&self, status: usize, state: &mut State) -> Option<()> {
        let found = self.received(self.message(Kind::Received, 2, state)?, status, 0, false);
        found.map(|message| notify(state, &Awaited(message)))
    }

    fn created(&self, new: usize, among: Among, state: &mut State) -> Option<()> {
        let (new, mut parent) = (self.handle_at(new, 0), || Communicator::of(self.call.arguments[0], self.shim, state));
        let note_group =
            |parent, tag| sessions::with_world(self.shim, new, || lineage::note_group(new, parent, tag, self.shim));
        match among {
            Among::Parent => parent().map(|parent| {
                lineage::note_child(new, parent.id, parent.children.fetch_add(1, Ordering::Relaxed), self.shim)
            }),
            Among::Members(tag) => note_group(Some(parent()?.id), self.int(tag)),
            Among::Sides(tag) => note_group(None, self.int(tag)),
            Among::Groups => note_group(None, 0),
        }
    }

    /// The bytes of a message as the arguments describe it.
    pub fn size(&self, Envelope { count: at, is_partitioned, .. }: Envelope) -> i64 {
        let arguments = &self.call.arguments;
        let count = if is_partitioned {
            (arguments[at] as i64).saturating_mul(self.int(at - 1).into())
        } else {
            self.count(at)
        };
        self.bytes(count, arguments[at + 1])
    }

    /// The whole of such a message. There is none for `MPI_PROC_NULL` or `MPI_ANY_SOURCE`.
    fn posted(&self, kind: Kind, envelope: Envelope, state: &mut State) -> Option<Message> {
        let (peer, tag) = (self.int(envelope.peer), self.int(envelope.peer + 1));
        let message = self.message(kind, envelope.communicator, state).filter(|_| peer >= 0)?;
        Some(Message { peer, tag, bytes: self.size(envelope), ..message })
    }

    fn sent(&self, envelope: Envelope, state: &mut State) -> Option<Message> {
        self.posted(Kind::Sent, envelope, state)
    }

    fn arrival(&self, position: usize, index: usize) -> Arrival {
        // SAFETY: see the struct.
        unsafe { (self.shim.call.arrival)(self.call.arguments[position] + index * self.shim.facts.status_size) }
    }

    /// What a status says of a message. With `may_fail` it also says whether that has come.
    fn received(&self, message: Message, position: usize, index: usize, may_fail: bool) -> Option<Message> {
        let arrival = self.arrival(position, index);
        let has_come = arrival.source >= 0 && !(may_fail && arrival.error != 0);
        has_come.then_some(Message { peer: arrival.source, tag: arrival.tag, bytes: arrival.bytes, ..message })
    }

    fn collective(
        &self,
        pattern: Pattern,
        position: usize,
        amounts: Option<[Amount; 2]>,
        state: &mut State,
    ) -> Option<Message> {
        let (message, arguments) = (self.message(Kind::Collective(pattern), position, state)?, &self.call.arguments);
        let (group, root) = (message.communicator.group, position.checked_sub(1).map_or(0, |root| self.int(root)));
        let is_root = root == if group.is_inter != 0 { self.shim.facts.root } else { group.rank };
        let gives = match pattern {
            Pattern::OneToAll => is_root,
            Pattern::AllToOne => !is_root && root >= 0,
            _ => true,
        };
        let each_peer = |bytes: &dyn Fn(usize) -> i64| (0..group.peer_count as usize).map(bytes).sum();
        let amount =
            amounts.filter(|_| gives).map(|amounts| amounts[usize::from(arguments[0] == self.shim.facts.in_place)]);
        let bytes = amount.map_or(0, |amount| match amount {
            Amount::Once(count, datatype) => self.bytes(self.count(count), arguments[datatype]),
            Amount::ForEachPeer(count, datatype) => {
                self.bytes(self.count(count), arguments[datatype]) * i64::from(group.peer_count)
            }
            Amount::Own(counts, datatype) => {
                self.bytes(self.count_at(counts, group.rank as usize), arguments[datatype])
            }
            Amount::Sum(counts, datatype) => {
                each_peer(&|peer| self.bytes(self.count_at(counts, peer), arguments[datatype]))
            }
            Amount::TypedSum(counts, types) => {
                each_peer(&|peer| self.bytes(self.count_at(counts, peer), self.handle_at(types, peer)))
            }
        });
        Some(Message { peer: root, bytes, ..message })
    }

    /// The handles of the requests that the call starts, completes or frees.
    pub fn handles(&self) -> impl Iterator<Item = usize> {
        let (position, count) = match self.call.function.shape {
            Shape::Complete { has_count, .. } | Shape::Start { has_count } => self.requests(has_count),
            Shape::Free => (0, 1),
            _ => (0, 0),
        };
        (0..count).map(move |index| self.handle_at(position, index))
    }

    /// Takes what the call may use up, since afterwards its handles are gone.
    fn before(&self, known: &mut AllKnown<Open>) {
        match self.call.function.shape {
            Shape::Matched { .. } => MATCHED.take_all([self.handle_at(3, 0)].into_iter(), known),
            _ => REQUESTS.take_all(self.handles(), known),
        }
    }

    fn after(&self, known: &mut [Known<Open>], began: u64, may_fail: bool, state: &mut State) -> Option<()> {
        let tell = |state: &mut State, message: Option<Message>| message.map(|message| notify(state, &message));
        let opened = |message, persists| {
            let is_idle = persists && !matches!(self.call.function.shape, Shape::Start { .. });
            Open { message, persists, is_as_posted: false, is_idle, since: now() }
        };
        let open = |handle, message, persists| REQUESTS.insert(handle, opened(message, persists));
        let is_set = |flag: Option<usize>| flag.is_none_or(|flag| self.int_at(flag, 0) != 0).then_some(());
        match self.call.function.shape {
            Shape::Transfer { sent, status, communicator } => {
                let sent = sent.and_then(|envelope| self.sent(envelope, state));
                tell(state, sent);
                let message = self.message(Kind::Received, communicator, state);
                tell(state, self.received(message?, status?, 0, false));
            }
            Shape::Request { envelope, request, sends, persists } => {
                let message = match sends {
                    true => self.sent(envelope, state),
                    false => self.message(Kind::Received, envelope.communicator, state),
                };
                open(self.handle_at(request, 0), message?, persists);
            }
            Shape::Exchange { sent, received } => {
                let sent = self.sent(sent, state);
                tell(state, sent);
                // MPICH and its descendants leave the status of such a request empty, or fill it with other numbers.
                let message = match self.shim.is_open_mpi {
                    true => self.message(Kind::Received, received.communicator, state),
                    false => self.posted(Kind::Received, received, state),
                };
                let open = Open { is_as_posted: !self.shim.is_open_mpi, ..opened(message?, false) };
                REQUESTS.insert(self.handle_at(received.communicator + 1, 0), open);
            }
            Shape::Match { flag, message } => {
                is_set(flag)?;
                if flag.is_none() {
                    self.probed(message + 1, state);
                }
                MATCHED.insert(self.handle_at(message, 0), opened(self.message(Kind::Received, 2, state)?, false));
            }
            Shape::Probe => self.probed(3, state)?,
            Shape::Create { new, among } => self.created(new, among, state)?,
            Shape::Matched { waits } => {
                let matched = known.first_mut()?;
                let message = Message { function: self.call.function.number, ..matched.get()?.message };
                matched.forget();
                if waits {
                    tell(state, self.received(message, 4, 0, false))?
                } else {
                    open(self.handle_at(4, 0), message, false);
                }
            }
            Shape::Start { has_count } => {
                for request in known {
                    // Open MPI gives another to a buffered send that is still on its way.
                    let (handle, message) =
                        (self.handle_at(self.requests(has_count).0, request.index), request.get()?.message);
                    let order = match message.kind {
                        // Ranks make these in one order, but may start them in any.
                        Kind::Collective(_) => message.order.wrapping_add(1 << 36),
                        kind => next_order(kind, message.communicator),
                    };
                    let message = Message { order, ..message };
                    if message.kind != Kind::Received {
                        notify(state, &message);
                    }
                    if message.kind != Kind::Sent || handle != request.handle {
                        request.forget();
                        open(handle, message, true);
                    }
                }
            }
            Shape::Free => known.iter_mut().for_each(Known::forget),
            Shape::Complete { has_count, which, flag, statuses } => {
                is_set(flag).filter(|()| !known.is_empty())?;
                let count = match which {
                    Completed::All => self.requests(has_count).1,
                    Completed::Any(_) => 1,
                    Completed::Some(count) => self.int_at(count, 0).max(0) as usize,
                };
                for place in 0..count {
                    let index = match which {
                        Completed::All => place,
                        Completed::Any(index) => self.int_at(index, 0) as usize,
                        Completed::Some(count) => self.int_at(count + 1, place) as usize,
                    };
                    let Ok(found) = known.binary_search_by_key(&index, |request| request.index) else { continue };
                    let request = &mut known[found];
                    let Open { message, persists, is_as_posted, is_idle, since } = request.get()?;
                    if matches!(message.kind, Kind::Collective(_)) && !may_fail && !is_idle {
                        notify(state, &Awaited(message));
                        if persists {
                            request.forget();
                            open(request.handle, message, true);
                        }
                    }
                    let message = Message { posted: (since > 0).then_some(since), ..message };
                    let received = Some(message).filter(|message| message.kind == Kind::Received);
                    let received = received.and_then(|message| match is_as_posted {
                        true => (!may_fail || self.arrival(statuses, place).error == 0).then_some(message),
                        false => self.received(message, statuses, place, may_fail),
                    });
                    if let Some(message) = received.filter(|_| since > 0) {
                        notify(state, &Gap(began.saturating_sub(since), message));
                    }
                    tell(state, received);
                    if !persists && (received.is_some() || !may_fail) {
                        request.forget();
                    }
                }
            }
            Shape::Collective { pattern, communicator, amounts, persists } => {
                let message = self.collective(pattern, communicator, amounts, state)?;
                if persists {
                    open(self.handle_at(communicator + 2, 0), message, true);
                } else {
                    notify(state, &message);
                }
                if self.call.function.name.starts_with("MPI_I") {
                    open(self.handle_at(communicator + 1, 0), message, false);
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// Lets a call go on, with statuses of our own where the program wants none.
#[inline(never)]
fn traced(call: &mut Call<'_>) -> usize {
    let Some(shim) =
        (!call.function.shape.is_plain()).then(presence::shim_in_call).flatten().filter(|_| !tls::is_inside())
    else {
        return call.proceed();
    };
    let (mut known, mut room) = (AllKnown::new(), SmallVec::<[u64; 64]>::new());
    let began = tls::guarded(|| {
        let reading = Reading { call, shim };
        reading.before(&mut known);
        let statuses = match call.function.shape {
            Shape::Transfer { status, .. } => status.map(|position| (position, 1)),
            Shape::Matched { waits: true } | Shape::Match { flag: None, .. } => Some((4, 1)),
            Shape::Probe => Some((3, 1)),
            Shape::Complete { has_count, statuses, .. } if !known.is_empty() => {
                Some((statuses, reading.requests(has_count).1))
            }
            _ => None,
        };
        let is_ignored = |&(position, _): &(usize, usize)| {
            [shim.facts.status_ignore, shim.facts.statuses_ignore].contains(&call.arguments[position])
        };
        if let Some((position, count)) = statuses.filter(is_ignored) {
            room.resize((count * shim.facts.status_size).div_ceil(8), 0);
            call.arguments[position] = room.as_mut_ptr().expose_provenance();
        }
        if known.is_empty() { 0 } else { now() }
    });
    let returned = call.proceed();
    let (error, reading) = (returned as c_int, Reading { call, shim });
    let may_fail = error == shim.facts.error_in_status && matches!(call.function.shape, Shape::Complete { .. });
    if let Some(began) = began.filter(|_| error == 0 || may_fail) {
        crate::code::observe(CallContext::Caller, |state| reading.after(&mut known, began, may_fail, state));
    }
    if known.spilled() || room.spilled() {
        tls::guarded(|| drop((std::mem::take(&mut known), std::mem::take(&mut room))));
    }
    returned
}
