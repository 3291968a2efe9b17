//! Lines are written in batches, off the threads that serve.

use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::time::Duration;
use std::{mem, thread};

use crate::lock;

/// The decision log. Traffic never waits for it: past 16 MiB of backlog, lines are dropped.
///
/// Send the process's other lines through it too, whole, or a stalled sink would block their writer.
#[derive(Clone)]
pub struct Log(Arc<Queue>);

struct Queue {
    lines: Mutex<Vec<u8>>,
    filled: Condvar,
    sink: Mutex<Box<dyn Write + Send>>,
}

impl Log {
    /// Starts a thread that writes to `sink`.
    pub fn start(sink: impl Write + Send + 'static) -> Self {
        let queue = Arc::new(Queue {
            lines: Mutex::default(),
            filled: Condvar::new(),
            sink: Mutex::new(Box::new(sink)),
        });
        let writer = queue.clone();
        thread::spawn(move || {
            while Arc::strong_count(&writer) > 1 {
                drop(
                    writer
                        .filled
                        .wait_timeout_while(lock(&writer.lines), CHECK_EVERY, |lines| {
                            lines.is_empty()
                        }),
                );
                thread::sleep(GATHER_FOR);
                writer.flush();
            }
        });
        Self(queue)
    }

    /// Writes what is waiting, unless the sink takes more than two seconds. Call it before exiting.
    pub fn finish(&self) {
        let (queue, (flushed, wait)) = (self.0.clone(), mpsc::channel::<()>());
        thread::spawn(move || {
            queue.flush();
            drop(flushed);
        });
        let _ = wait.recv_timeout(FINISH_WITHIN);
    }

    /// False if the line is dropped.
    pub(crate) fn write_json(&self, line: &impl serde::Serialize) -> bool {
        self.append(|lines| {
            // Neither a vector nor the types of a line can fail.
            let _ = serde_json::to_writer(&mut *lines, line);
            lines.push(b'\n');
        })
    }

    fn append(&self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let mut lines = lock(&self.0.lines);
        if lines.is_empty() {
            self.0.filled.notify_one();
        }
        (lines.len() < MAX_WAITING_BYTES)
            .then(|| write(&mut lines))
            .is_some()
    }
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.append(|lines| lines.extend_from_slice(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Queue {
    fn flush(&self) {
        let mut sink = lock(&self.sink);
        let batch = mem::take(&mut *lock(&self.lines));
        // There is nowhere left to report a failure of the log.
        let _ = sink.write_all(&batch).and_then(|()| sink.flush());
    }
}

const GATHER_FOR: Duration = Duration::from_millis(10);
const CHECK_EVERY: Duration = Duration::from_secs(5);
const FINISH_WITHIN: Duration = Duration::from_secs(2);
const MAX_WAITING_BYTES: usize = 16 << 20;
