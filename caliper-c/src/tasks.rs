//! Contexts for C and Fortran, and the tasks, generators and contexts that pycaliper holds as pointers.

use caliper::tasks::{self, Generator, Task};
use caliper::{Context, guarded};

#[unsafe(no_mangle)]
pub extern "C" fn cali_current_context() -> u64 {
    tasks::current_context_id()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_enter_context(context: u64) {
    tasks::enter_context_id(context);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_leave_context() {
    tasks::leave_context();
}

/// Unlike a number, it lets a task that waits for the work leave that time out.
#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_context_new() -> Option<Box<Context>> {
    let context = Context::current();
    guarded(|| Box::new(context))
}

/// [`cali_leave_context`] leaves it.
#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_context_enter(context: Option<&Context>) {
    std::mem::forget(context.unwrap_or(&Context::default()).enter());
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_context_delete(context: Option<Box<Context>>) {
    guarded(|| drop(context));
}

/// A task inside the current context.
#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_task_new() -> Option<Box<Task>> {
    let context = Context::current();
    guarded(|| Box::new(Task::new(context)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_task_resume(task: Option<&Task>) {
    task.map(Task::resume);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_task_suspend(task: Option<&Task>) {
    task.map(Task::suspend);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_task_delete(task: Option<Box<Task>>) {
    guarded(|| drop(task));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_set_in_main_task(is_running: bool) {
    tasks::set_in_main_task(is_running);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_generator_new() -> Option<Box<Generator>> {
    guarded(Box::default)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_generator_resume(generator: Option<&mut Generator>) {
    generator.map(Generator::resume);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_generator_suspend(generator: Option<&mut Generator>) {
    generator.map(Generator::suspend);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_generator_delete(generator: Option<Box<Generator>>) {
    guarded(|| drop(generator));
}
