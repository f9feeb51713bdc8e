//! Regions that follow a future from thread to thread.

use std::borrow::Cow;
use std::pin::Pin;
use std::task::{self, Poll};

use crate::lifecycle::with_state;
use crate::tasks::Task;
use crate::{Context, RegionKind, begin_scope, end_scope};

/// Marks a future as a region, with any executor.
///
/// ```
/// use caliper::AnnotateFuture;
///
/// async fn handle(request: u32) -> u32 {
///     let rows = async { request + 1 }.in_region("query").await;
///     caliper::region!("render"); // handle/render
///     rows
/// }
/// # fn spawn(_: impl Future + Send + 'static) {}
/// spawn(handle(7).in_region("handle"));
/// ```
pub trait AnnotateFuture: Future + Sized {
    /// The region lasts from the first poll until the future is ready or dropped, and includes its waits. It lies inside
    /// the regions that are open now, and has all that the future marks inside it. The result is `Send` if the future is.
    fn in_region(self, name: impl Into<Cow<'static, str>>) -> Annotated<Self> {
        crate::init();
        Annotated { future: Some(self), stage: Stage::New(name.into(), Context::current()) }
    }
}

impl<F: Future> AnnotateFuture for F {}

#[derive(Debug)]
enum Stage {
    New(Cow<'static, str>, Context),
    /// With the number that ends its region.
    Begun(Task, u32),
    Ended,
}

pin_project_lite::pin_project! {
    /// A future that is a region. See [`AnnotateFuture`].
    #[derive(Debug)]
    #[must_use = "a future does nothing unless it is awaited"]
    pub struct Annotated<F> {
        #[pin]
        future: Option<F>,
        stage: Stage,
    }

    impl<F> PinnedDrop for Annotated<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Stage::Begun(task, _) = &this.stage {
                task.resume();
                this.stage.end(|| this.future.set(None));
            }
        }
    }
}

impl Stage {
    /// For a task that runs. The future is dropped inside it, since it may hold guards.
    fn end(&mut self, drop_future: impl FnOnce()) {
        if let Stage::Begun(_task, scope) = std::mem::replace(self, Stage::Ended) {
            drop_future();
            end_scope(scope);
        }
    }
}

/// The context for a future that is first polled now. One that was made before the future that awaits it, as the
/// arguments of `join` are, belongs inside that.
fn placed(made_in: Context) -> Context {
    let Some(polled_in) = with_state(|state| state.is_in_task_or_job().then(|| state.current_context())).flatten()
    else {
        return made_in;
    };
    let mut around = polled_in.regions.into_iter().flat_map(caliper_core::Node::branch);
    if made_in.0.regions.is_none_or(|made| around.any(|node| node.id == made.id)) {
        Context(polled_in)
    } else {
        made_in
    }
}

/// Suspends a task, also when its future panics.
struct Running<'a>(&'a mut Stage);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if let Stage::Begun(task, _) = self.0 {
            task.suspend();
        }
    }
}

impl<F: Future> Future for Annotated<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, waker: &mut task::Context<'_>) -> Poll<F::Output> {
        let mut this = self.project();
        match this.stage {
            Stage::New(name, context) => {
                let task = Task::new(placed(std::mem::take(context)));
                task.resume();
                *this.stage = Stage::Begun(task, begin_scope(RegionKind::Annotation, name.as_bytes()));
            }
            Stage::Begun(task, _) => _ = task.resume(),
            Stage::Ended => {}
        }
        let running = Running(this.stage);
        let outcome = this.future.as_mut().as_pin_mut().map_or(Poll::Pending, |future| future.poll(waker));
        if outcome.is_ready() {
            running.0.end(|| this.future.set(None));
        }
        outcome
    }
}
