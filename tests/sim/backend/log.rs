//! Gives each operator a log of its own, although `tracing` has one subscriber for all tests.

use std::cell::RefCell;
use std::fmt;
use std::io::{self, Write};
use std::sync::{Arc, Once};

use parking_lot::Mutex;
use sandbox::aws::Clock;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::format::Writer;

/// What has been written to a stream.
#[derive(Clone, Default)]
pub struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Buffer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock()).into_owned()
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Log {
    pub lines: Buffer,
    /// Tokio would keep the panic of a spawned task from the test.
    pub panics: Buffer,
    clock: Clock,
}

thread_local! {
    static CURRENT: RefCell<Option<Log>> = const { RefCell::new(None) };
}

impl Log {
    pub fn new(clock: Clock) -> Self {
        static SUBSCRIBER: Once = Once::new();
        SUBSCRIBER.call_once(subscribe);
        Self { lines: Buffer::default(), panics: Buffer::default(), clock }
    }

    /// Whatever this thread logs goes here, until another log is made the current one.
    pub fn make_current(&self) {
        CURRENT.set(Some(self.clone()));
    }
}

fn current() -> Option<Log> {
    CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
}

fn subscribe() {
    let time: fn(&mut Writer<'_>) -> fmt::Result =
        |writer| current().map_or(Ok(()), |log| write!(writer, "{:.3}", log.clock.now()));
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,ecs_operator=info")))
        .with_ansi(false)
        .with_timer(time)
        .with_writer(|| current().map(|log| log.lines).unwrap_or_default())
        .init();

    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if let Some(mut log) = current() {
            writeln!(log.panics, "{panic}").ok();
        }
        print(panic);
    }));
}
