//! One client's connection: read a request, admit it, connect, and hand it on.

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use lasthop_egress::{Connection, Destination, Stream};
use lasthop_http1::{Error, Framing, Inbox, Request};
use lasthop_listener::{Accepted, Socket};
use lasthop_policy::{Principal, Question, Timestamp};
use tokio::io::AsyncWriteExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::decision::Decision;
use crate::forward::{Forwarded, forward};
use crate::identity::identify;
use crate::limits::{Place, Seat};
use crate::state::{Phase, Rules, Shared, State};
use crate::stop::Stop;
use crate::target::Target;
use crate::tunnel::tunnel;

pub(crate) struct Client {
    pub(crate) stream: Stream,
    pub(crate) inbox: Inbox,
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: watch::Receiver<State>,
    pub(crate) caller: Option<Caller>,
    peer: SocketAddr,
    place: Option<Place>,
}

/// Who made the last request. The next one on the connection may be somebody else's.
pub(crate) struct Caller {
    pub(crate) authorization: Option<Box<[u8]>>,
    principal: Principal,
    proved_under: Weak<Rules>,
    seat: Seat,
}

/// What becomes of the connection after a request.
enum Next {
    Request,
    Close,
    Tunnel(Box<(Connection, Decision)>),
}

pub(crate) async fn serve(accepted: Accepted, shared: Arc<Shared>, state: watch::Receiver<State>) {
    let (most, mut patience) = {
        let settings = &state.borrow().rules.settings;
        (settings.max_connections, settings.header_timeout)
    };
    let (peer, place) = (accepted.peer(), shared.limits.place(most));
    let stream = match timeout(patience, Box::pin(accepted.handshake())).await {
        Ok(Ok(Socket::Left(plain))) => Stream::Left(plain),
        Ok(Ok(Socket::Right(tls))) => Stream::Right(tls),
        _ => return,
    };
    let mut client = Client {
        stream,
        inbox: Inbox::default(),
        shared,
        state,
        caller: None,
        peer,
        place,
    };
    while client.place.is_none() || client.has_request_within(patience).await {
        // Boxed, so that a connection between requests is small.
        match Box::pin(client.request()).await {
            Next::Request => patience = client.state.borrow().rules.settings.idle_timeout,
            Next::Close => return client.close().await,
            // In a task of its own, which is smaller still.
            Next::Tunnel(open) => return drop(tokio::spawn(tunnel(client, open))),
        }
    }
}

impl Client {
    async fn has_request_within(&mut self, patience: Duration) -> bool {
        if !self.inbox.pending().is_empty() {
            return true;
        }
        tokio::select! {
            biased;
            filled = timeout(patience, self.inbox.fill(&mut self.stream)) => matches!(filled, Ok(Ok(true))),
            _ = self.state.wait_for(|state| state.phase != Phase::Running) => false,
        }
    }

    async fn request(&mut self) -> Next {
        let head = self.read_head().await;
        let rules = self.state.borrow_and_update().rules.clone();
        let mut decision = Decision::begin(self.peer, &rules);
        let handled = match head {
            Ok(head) => self.handle(head.as_ref(), rules, &mut decision).await,
            Err(stop) => Err(stop),
        };
        let (next, stop) = match handled {
            Ok(Forwarded::Switched(connection)) => {
                return Next::Tunnel(Box::new((*connection, decision)));
            }
            Ok(Forwarded::KeepAlive) => (Next::Request, None),
            Ok(Forwarded::Close) => (Next::Close, None),
            Err(stop) => (Next::Close, Some(stop)),
        };
        if let Some(stop) = stop.as_ref().filter(|_| !decision.is_answered()) {
            decision.answer_with(stop.status);
            let _ = timeout(
                LINGER,
                self.stream.write_all(stop.response(decision.id).as_bytes()),
            )
            .await;
        }
        decision.record(stop.as_ref(), &self.shared);
        next
    }

    async fn read_head(&mut self) -> Result<impl AsRef<[u8]> + use<>, Stop> {
        self.place.as_ref().ok_or_else(Stop::too_many_connections)?;
        let (patience, limit) = {
            let settings = &self.state.borrow().rules.settings;
            (settings.header_timeout, settings.max_head_bytes)
        };
        let head = timeout(patience, self.inbox.head(&mut self.stream, limit)).await;
        head.map_err(|_| Stop::header_timeout())?
            .map_err(|error| Stop::bad_request(&error))
    }

    async fn handle(
        &mut self,
        head: &[u8],
        rules: Arc<Rules>,
        decision: &mut Decision,
    ) -> Result<Forwarded, Stop> {
        let request = Request::parse(head).map_err(|error| Stop::bad_request(&error))?;
        decision.method = request
            .method
            .get(..request.method.len().min(LONGEST_LOGGED_METHOD))
            .map(Box::from);
        let target = Target::parse(request.method, request.target)?;
        decision.asked = Some((target.endpoint().clone(), target.scheme()));
        let framing = match (request.framing(), &target) {
            (Ok(framing @ (Framing::Empty | Framing::Length(0))), _)
            | (Ok(framing), Target::Forward(..)) => framing,
            _ => return Err(Stop::bad_request(&Error::AmbiguousFraming)),
        };
        let via = self.via(&request)?;
        self.admit(&request, &rules, decision)?;

        let mut may_repeat =
            framing == Framing::Empty && matches!(request.method, "GET" | "HEAD" | "OPTIONS");
        loop {
            let connection = connect(&target, &via, &rules, decision).await?;
            let Target::Forward(origin, path) = &target else {
                return self.accept_tunnel(connection, decision).await;
            };
            let mut head = Vec::with_capacity(head.len() + self.inbox.pending().len() + 128);
            connection.start_request(&mut head, request.method, origin, path);
            lasthop_http1::write_header(&mut head, "Via", &via);
            match forward(self, connection, &request, framing, head, decision).await {
                // The destination closed an idle connection just as we took it.
                Err(stop)
                    if may_repeat
                        && decision.trail.reused
                        && stop.is_connection_lost()
                        && !decision.is_answered() =>
                {
                    may_repeat = false;
                    decision.trail = Default::default();
                }
                forwarded => return forwarded,
            }
        }
    }

    /// The request's `Via` with this proxy added, unless it is there already.
    fn via(&self, request: &Request<'_>) -> Result<Vec<u8>, Stop> {
        if request.headers.lists("via", &self.shared.via) {
            return Err(Stop::looped());
        }
        let earlier = request.headers.all("via").flat_map(|value| [value, b", "]);
        Ok(earlier
            .chain([self.shared.via.as_bytes()])
            .flatten()
            .copied()
            .collect())
    }

    fn admit(
        &mut self,
        request: &Request<'_>,
        rules: &Arc<Rules>,
        decision: &mut Decision,
    ) -> Result<(), Stop> {
        let (settings, now) = (&rules.settings, decision.meter.started.into_std());
        let authorization = request.headers.all("proxy-authorization").next();
        self.caller
            .take_if(|caller| !caller.is_proved_by(authorization, rules));
        let caller = match &mut self.caller {
            Some(caller) => caller,
            vacant => {
                decision.principal =
                    identify(authorization, rules).ok_or_else(Stop::unauthenticated)?;
                let seat = self.shared.limits.seat(
                    &decision.principal,
                    settings.max_connections_per_principal,
                    now,
                );
                vacant.insert(Caller {
                    authorization: authorization.map(Box::from),
                    principal: decision.principal.clone(),
                    proved_under: Arc::downgrade(rules),
                    seat: seat.ok_or_else(Stop::principal_has_too_many)?,
                })
            }
        };
        decision.principal = caller.principal.clone();
        match settings.requests_per_second {
            Some(rate) if !caller.seat.may_request(rate, now) => Err(Stop::too_fast()),
            _ => Ok(()),
        }
    }

    async fn accept_tunnel(
        &mut self,
        connection: Connection,
        decision: &Decision,
    ) -> Result<Forwarded, Stop> {
        decision.answer_with(200);
        let reply = format!(
            "HTTP/1.1 200 Connection established\r\nProxy-Status: {}\r\n\r\n",
            decision.proxy_status()
        );
        let writing = async {
            self.stream
                .write_all(reply.as_bytes())
                .await
                .and(self.stream.flush().await)
        };
        match timeout(LINGER, writing).await {
            Ok(Ok(())) => Ok(Forwarded::Switched(Box::new(connection))),
            _ => Err(Stop::bad_request(&Error::Closed)),
        }
    }

    /// Closing with unread bytes would reset the connection, and take our answer with it.
    async fn close(mut self) {
        self.caller = None;
        let _ = timeout(LINGER, async {
            self.stream.shutdown().await?;
            while self.inbox.fill(&mut self.stream).await? {
                self.inbox.take(usize::MAX);
            }
            std::io::Result::Ok(())
        })
        .await;
    }
}

impl Caller {
    fn is_proved_by(&self, authorization: Option<&[u8]>, rules: &Arc<Rules>) -> bool {
        let same_header = match (self.authorization.as_deref(), authorization) {
            (Some(known), Some(given)) => verify_slices_are_equal(known, given).is_ok(),
            (known, given) => known == given,
        };
        same_header && self.proved_under.as_ptr() == Arc::as_ptr(rules)
    }
}

async fn connect(
    target: &Target<'_>,
    via: &[u8],
    rules: &Rules,
    decision: &mut Decision,
) -> Result<Connection, Stop> {
    let mut to = Destination::new(&decision.principal, target.endpoint(), target.scheme());
    to.host_rules = !rules.settings.report_only;
    to.via = Some(via);
    let deadline = Instant::now() + rules.settings.connect_timeout;
    let connected = rules
        .guard
        .connect(&to, deadline, &mut decision.trail)
        .await;
    if rules.settings.report_only {
        decision.would_deny = match &connected {
            Ok(connection) => decision.judge(connection.reached(), rules, true).err(),
            Err(error) if error.is_denial() => None,
            Err(_) => {
                let question =
                    Question::new(&decision.principal, target.endpoint(), Timestamp::now());
                rules.guard.policy().screen(question).err()
            }
        };
    }
    Ok(connected?)
}

const LINGER: Duration = Duration::from_secs(2);
const LONGEST_LOGGED_METHOD: usize = 32;
