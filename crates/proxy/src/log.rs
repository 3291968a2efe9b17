//! The decision log. Lines are written in batches, off the threads that serve.

use std::io::Write;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;
use std::{mem, thread};

use crate::lock;

pub(crate) struct Log(Arc<Queue>);

struct Queue {
    lines: Mutex<Vec<u8>>,
    filled: Condvar,
    sink: Mutex<Box<dyn Write + Send>>,
}

impl Log {
    pub(crate) fn start(sink: impl Write + Send + 'static) -> Self {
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

    /// False if the sink has fallen so far behind that the line is dropped. Traffic never waits.
    pub(crate) fn write(&self, line: &impl serde::Serialize) -> bool {
        let mut lines = lock(&self.0.lines);
        if lines.is_empty() {
            self.0.filled.notify_one();
        }
        let written =
            lines.len() < MAX_WAITING_BYTES && serde_json::to_writer(&mut *lines, line).is_ok();
        if written {
            lines.push(b'\n');
        }
        written
    }

    pub(crate) fn flush(&self) {
        self.0.flush();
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
const MAX_WAITING_BYTES: usize = 16 << 20;
