//! The threads that plugins are compiled and run on.

const THREAD_STACK_BYTES: usize = 32 << 20;

/// A plan has no work for more.
const MOST_THREADS: usize = 4;

/// Runs `work` on a pool of mortise's own threads, over which `rayon` can spread it.
///
/// A plugin that overflows the caller's stack would abort the process, and WASI calls panic on a
/// thread of an async runtime. Threads of our own have neither problem.
#[doc(hidden)]
pub fn on_plugin_threads<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    thread_local!(static IS_OURS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    if IS_OURS.get() {
        return Ok(work());
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = rayon::ThreadPoolBuilder::new()
        .num_threads(cores.min(MOST_THREADS))
        .stack_size(THREAD_STACK_BYTES)
        .start_handler(|_| IS_OURS.set(true));
    let threads = threads.build().map_err(std::io::Error::other)?;
    // While it waits, a thread of the caller's own pool would take up more of the caller's jobs.
    match rayon::current_thread_index() {
        Some(_) => outside_any_pool(|| threads.install(work)),
        None => Ok(threads.install(work)),
    }
}

/// Runs `work` on a new thread with a large stack, and waits for it.
#[doc(hidden)]
pub fn outside_any_pool<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(THREAD_STACK_BYTES);
        let result = thread.spawn_scoped(scope, work)?.join();
        Ok(result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
