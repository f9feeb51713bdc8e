//! How threads get to their states: in a call to the library, from a hook, and at their end.
//!
//! A `fork` keeps all threads out, while the program's own handlers for it may wait for a thread to finish a call of
//! `malloc` or to end. So what the program has not asked for gives up once a `fork` has lasted long.

use std::sync::MutexGuard;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{CallContext, Runtime, State, Thread, tls};
use crate::clock;
use crate::os;

pub(super) const FORK_PATIENCE: Duration = Duration::from_millis(100);

type Idle = MutexGuard<'static, Vec<&'static Thread>>;

impl Runtime {
    /// Uses the calling thread's state. Fails in a signal handler that has interrupted another use.
    #[inline]
    pub fn with_thread<R>(&'static self, act: impl FnOnce(&mut State) -> R) -> Option<R> {
        tls::thread().or_else(|| self.adopt(|| Some(self.idle_threads.lock())))?.enter(act)
    }

    /// For a hook: uses the calling thread's state, unless the call is the library's own or nobody is measuring any more.
    #[inline]
    pub fn observe<R>(&'static self, context: CallContext, act: impl FnOnce(&mut State) -> R) -> Option<R> {
        let is_over =
            self.is_dormant.load(Ordering::Relaxed) || self.has_ended.load(Ordering::Relaxed) || self.is_stray_child();
        if tls::is_inside() || tls::is_unobserved() || is_over {
            return None;
        }
        let enter = || {
            let thread = tls::thread().or_else(|| self.adopt(|| self.idle_unless_stuck()))?;
            self.enter_unless_stuck(thread, context, act)
        };
        let result = tls::guarded(enter).flatten().or_else(|| self.drop_call())?;
        if let Some(thread) = tls::thread().filter(|_| context == CallContext::Caller) {
            thread.call_back();
        }
        Some(result)
    }

    /// Gives the calling thread a state if it is the main one, which counts whether or not it marks.
    pub(super) fn adopt_main_thread(&'static self) {
        if tls::thread().is_none() && !tls::is_unobserved() && os::thread_id() == os::main_thread_id() {
            self.adopt(|| self.idle_threads.unless_abandoned());
        }
    }

    /// Hands the calling thread's data to the channels, and its state to the next new thread.
    pub fn release_thread(&'static self) {
        tls::set_unobserved(true);
        // A state that is not released keeps its data for the next flush.
        if let Some(thread) = tls::thread()
            && self.enter_unless_stuck(thread, CallContext::Caller, State::retire).is_some()
        {
            tls::set_thread(None);
            thread.is_owned.store(false, Ordering::SeqCst);
            if let Some(mut idle) = self.idle_unless_stuck() {
                idle.push(thread);
            }
        }
    }

    fn is_stuck(&self) -> bool {
        let since = self.forking_since.load(Ordering::Relaxed);
        since != 0 && Duration::from_nanos(clock::monotonic().saturating_sub(since)) > FORK_PATIENCE
    }

    #[inline]
    fn enter_unless_stuck<R>(
        &self,
        thread: &Thread,
        context: CallContext,
        act: impl FnOnce(&mut State) -> R,
    ) -> Option<R> {
        let act = |state: &mut State, is_stale| {
            state.catch_up(context, is_stale);
            act(state)
        };
        thread.gate.enter_while(|| !self.is_stuck(), act)
    }

    fn idle_unless_stuck(&'static self) -> Option<Idle> {
        loop {
            match self.idle_threads.try_lock() {
                None if !self.is_stuck() => os::sleep(Duration::from_micros(20)),
                idle => return idle,
            }
        }
    }

    /// A state that nobody owns, which the caller must take over before it lets go of `idle`.
    pub(super) fn spare_thread(&'static self, idle: &mut Idle) -> &'static Thread {
        idle.pop().unwrap_or_else(|| self.threads[self.threads.push(Thread::leak(self))])
    }

    #[cold]
    fn adopt(&'static self, idle: impl FnOnce() -> Option<Idle>) -> Option<&'static Thread> {
        os::on_own_stack(|| {
            let mut idle = idle()?;
            let thread = self.spare_thread(&mut idle);
            thread.take_over(false);
            tls::set_thread(Some(thread));
            (self.callbacks.on_first)();
            Some(thread)
        })
    }
}
