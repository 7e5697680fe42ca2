//! Accepts connections, and limits their number, how long they may stall, and their CPU time.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;

use super::tls::Tls;

const MAX_CONNECTIONS: usize = 128;
/// The request line and the headers together.
const MAX_HEAD_BYTES: usize = 32 * 1024;
/// How long a client may take to send a request's head, or leave an answer unread.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
/// How long requests that are under way may take once the server is to end.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Serves until `end`, and then finishes the requests that are under way.
pub(super) async fn serve(
    listener: TcpListener,
    mut tls: Option<Tls>,
    routes: Router,
    end: impl Future<Output = ()>,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(STALL_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let cpu_limit = Arc::new(CpuLimit::default());
    let open = GracefulShutdown::new();

    let accept = cpu_limit.charge(async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely the process is out of file descriptors, so retrying at once would not
                // help.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let Ok(place) = places.clone().try_acquire_owned() else { continue };
            let mut stream = TimeoutStream::new(stream);
            stream.set_write_timeout(Some(STALL_TIMEOUT));
            let service = TowerToHyperService::new(routes.clone());
            let (acceptor, http, watcher) =
                (tls.as_mut().map(Tls::acceptor), http.clone(), open.watcher());
            let connection = async move {
                let plain = Box::pin(stream);
                let stream: Box<dyn Stream> = match acceptor {
                    Some(it) => {
                        Box::new(timeout(STALL_TIMEOUT, it.accept(plain)).await.ok()?.ok()?)
                    }
                    None => Box::new(plain),
                };
                watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await.ok()
            };
            let cpu_limit = cpu_limit.clone();
            tokio::spawn(async move {
                // A connection's failure concerns its client alone.
                let _ = cpu_limit.charge(connection).await;
                drop(place);
            });
        }
    });
    tokio::select! {
        () = accept => {}
        () = end => {}
    }
    drop(listener);
    let _ = timeout(SHUTDOWN_TIMEOUT, open.shutdown()).await;
}

/// Limits the server's thread to a fraction of one core, so that a flood of requests cannot slow
/// the job.
#[derive(Default)]
struct CpuLimit {
    /// When the work done so far will be within the allowed fraction again.
    earned_at: Mutex<Option<Instant>>,
}

impl CpuLimit {
    /// The thread may work for one part in this many of the time.
    const PARTS: u32 = 10;
    /// How far ahead of that time it may work, so that a burst such as loading the page is not
    /// slowed.
    const ADVANCE: Duration = Duration::from_secs(5);

    /// A longer step means that the process was suspended, which does not count as work.
    const LONGEST_STEP: Duration = Duration::from_secs(1);

    async fn charge<F: Future>(&self, work: F) -> F::Output {
        let mut work = pin!(work);
        poll_fn(|context| {
            let start = Instant::now();
            let outcome = work.as_mut().poll(context);
            // Blocking is intended: all requests share this thread, and all of them should wait.
            std::thread::sleep(self.pause_after(start, Instant::now()));
            outcome
        })
        .await
    }

    fn pause_after(&self, start: Instant, end: Instant) -> Duration {
        let mut earned_at = self.earned_at.lock();
        let work = (end - start).min(Self::LONGEST_STEP);
        let earned = earned_at.map_or(start, |at| at.max(start)) + work * Self::PARTS;
        *earned_at = Some(earned);
        earned.saturating_duration_since(end + Self::ADVANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: Duration = Duration::from_millis(10);

    #[test]
    fn a_flood_gets_a_tenth_of_a_core() {
        let (cpu_limit, start) = (CpuLimit::default(), Instant::now());
        let mut now = start;
        for _ in 0..10_000 {
            now += REQUEST + cpu_limit.pause_after(now, now + REQUEST);
        }
        assert_eq!(now - start, REQUEST * 10_000 * CpuLimit::PARTS - CpuLimit::ADVANCE);
    }

    #[test]
    fn a_suspended_process_owes_nothing() {
        let now = Instant::now();
        assert_eq!(
            CpuLimit::default().pause_after(now, now + Duration::from_secs(3600)),
            Duration::ZERO
        );
    }

    #[test]
    fn a_page_that_polls_never_waits() {
        let (cpu_limit, start) = (CpuLimit::default(), Instant::now());
        for second in 0..1000 {
            let now = start + Duration::from_secs(second);
            assert_eq!(cpu_limit.pause_after(now, now + REQUEST), Duration::ZERO);
        }
    }
}
