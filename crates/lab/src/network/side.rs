//! Network namespaces, which Linux gives to threads, and the thread that runs the mock hosts.

use std::{fs::File, io, os::fd::OwnedFd, panic, sync::mpsc, thread};

use nix::sched::{CloneFlags, setns, unshare};
use tokio::{
    io::{Interest, unix::AsyncFd},
    runtime,
    sync::oneshot,
};

/// One network namespace. A socket or a process stays in the one where it was made.
pub(super) struct Side(pub(super) File);

impl Side {
    pub(super) fn new() -> io::Result<Self> {
        on_another_thread(|| {
            unshare(CloneFlags::CLONE_NEWNET)?;
            File::open("/proc/thread-self/ns/net").map(Self)
        })
    }

    pub(super) fn enter(&self) -> io::Result<()> {
        Ok(setns(&self.0, CloneFlags::CLONE_NEWNET)?)
    }

    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        on_another_thread(|| self.enter().map(|()| work()))
    }
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|why| panic::resume_unwind(why))
}

/// A runtime on a thread of its own. Its tasks end when this is dropped.
pub(super) struct Worker {
    handle: runtime::Handle,
    _running: oneshot::Sender<()>,
}

impl Worker {
    pub(super) fn start(side: &Side) -> io::Result<Self> {
        let runtime = runtime::Builder::new_current_thread()
            .enable_io()
            .enable_time()
            .build()?;
        let handle = runtime.handle().clone();
        let (running, dropped) = oneshot::channel();
        side.run(|| thread::Builder::new().spawn(move || runtime.block_on(dropped)))??;
        Ok(Self {
            handle,
            _running: running,
        })
    }

    pub(super) fn handle(&self) -> &runtime::Handle {
        &self.handle
    }

    /// Blocks until `task` is done. Unlike `block_on`, it may be called from async code.
    pub(super) fn wait<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> io::Result<T> {
        let (done, result) = mpsc::channel();
        self.handle.spawn(async move { done.send(task.await) });
        result.recv().map_err(io::Error::other)
    }
}

/// Calls `drain` whenever `socket` becomes readable. Other threads may drain the socket too.
#[expect(unsafe_code, reason = "Tokio cannot check who owns a descriptor")]
pub(super) async fn on_readable(socket: OwnedFd, mut drain: impl FnMut()) -> io::Result<()> {
    // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
    let socket = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
    loop {
        socket.readable().await?.clear_ready();
        drain();
    }
}
