//! Two network namespaces and the wire between them.
//!
//! ```text
//!   the sender's host                 outside
//!   10.255.0.2, its own loopback ──── DNS, receivers, proxies: every other address
//! ```

mod authority;
mod dns;
mod proxy;
mod receiver;
mod server;
mod side;
mod tap;
mod wiring;
mod witness;

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, ToSocketAddrs},
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rustls::ServerConfig;

pub(crate) use self::{
    authority::Authority,
    tap::Capture,
    wiring::OUTSIDE_V4,
    witness::{Opening, Testimony},
};
pub use self::{
    authority::Certificate,
    dns::{Answer, Dns},
    proxy::{Proxy, ProxyOptions, ProxyRequest},
    receiver::{Receiver, Reply, Request},
};
use self::{side::Worker, wiring::Wiring, witness::Witness};
use crate::seal::Seal;

/// A network with no uplink, whose hosts are all mocks.
///
/// Loopback addresses belong to the sender's host, and every other address lies outside it. An
/// address that nothing was put on swallows packets, so a connection to it hangs. Servers run on
/// the network's own thread until the test ends, so every method suits sync and async code alike.
pub struct Network {
    wiring: Wiring,
    witness: Witness,
    dns: Dns,
    authority: Arc<Authority>,
    worker: Worker,
}

impl Network {
    /// The address that the sender's IPv4 connections come from.
    pub const SENDER: IpAddr = IpAddr::V4(wiring::SENDER_V4);

    pub(crate) fn new(seal: &Seal, capture: Capture) -> io::Result<Self> {
        let (wiring, worker) = Wiring::new()?;
        let witness = Witness::start(&wiring, &worker, capture)?;
        wiring.add_host(&worker, NAME_SERVER.into())?;
        let dns = wiring.outside.run(|| Dns::start(worker.handle()))??;
        Ok(Self {
            wiring,
            witness,
            dns,
            authority: seal.authority.clone(),
            worker,
        })
    }

    /// Moves the calling thread, and all that it starts from now on, to the sender's host.
    pub(crate) fn enter(&self) -> io::Result<()> {
        self.wiring.sender.enter()
    }

    /// Leaves the sender's host able to reach only DNS and [`OUTSIDE_V4`], as a network policy would.
    pub(crate) fn close_egress(&self) -> io::Result<()> {
        self.wiring.close_egress(&self.worker)
    }

    /// Everything captured so far.
    pub(crate) fn testify(&self) -> io::Result<Testimony> {
        self.witness.testify()
    }

    /// Waits until the mock hosts have had a turn to answer what has reached them.
    pub(crate) fn catch_up(&self) -> io::Result<()> {
        self.worker.wait(tokio::task::yield_now())
    }

    /// Empties the capture, and the name server's scripts and record.
    pub(crate) fn forget(&self) -> io::Result<()> {
        self.dns.forget();
        self.witness.forget()
    }

    /// Starts a recording receiver on a listener that is already bound.
    pub(crate) fn receive(
        &self,
        listener: TcpListener,
        tls: Option<Arc<ServerConfig>>,
    ) -> io::Result<Receiver> {
        Receiver::start(listener, tls, self.worker.handle())
    }

    /// Starts a recording http receiver at `address`, such as `"10.0.0.5:80"`.
    pub fn http(&self, address: impl ToSocketAddrs) -> io::Result<Receiver> {
        self.receive(self.listen(address)?, None)
    }

    /// Starts a recording https receiver with a certificate for `names`.
    pub fn https(&self, address: impl ToSocketAddrs, names: &[&str]) -> io::Result<Receiver> {
        let tls = self.certificate(names)?.server_config()?;
        self.receive(self.listen(address)?, Some(tls))
    }

    /// Starts a recording forward proxy that has no policy: it dials whatever it is asked for.
    ///
    /// It always dials from outside, so `127.0.0.1` is its own loopback and not the sender's.
    pub fn proxy(&self, address: impl ToSocketAddrs, options: ProxyOptions) -> io::Result<Proxy> {
        Proxy::start(self, self.listen(address)?, options)
    }

    /// The name server that `/etc/resolv.conf` names.
    pub fn dns(&self) -> &Dns {
        &self.dns
    }

    /// The throwaway CA as a PEM file, for `SSL_CERT_FILE` or `ca_files`.
    pub fn ca_file(&self) -> &Path {
        Path::new(authority::CA_FILE)
    }

    /// Issues a certificate for `names`. An address is refused, as public CAs mostly refuse one.
    pub fn certificate(&self, names: &[&str]) -> io::Result<Certificate> {
        self.authority.issue(names)
    }

    /// Whether anything tried to reach `ip`, with as little as one SYN or datagram.
    ///
    /// It is an error, never `false`, if the capture lost a packet or misses a control packet.
    pub fn touched(&self, ip: IpAddr) -> io::Result<bool> {
        let openings = self.witness.testify()?.openings();
        Ok(openings.iter().any(|opening| opening.to.ip() == ip))
    }

    /// [`touched`](Self::touched) for one port.
    pub fn touched_port(&self, address: SocketAddr) -> io::Result<bool> {
        let openings = self.witness.testify()?.openings();
        Ok(openings.iter().any(|opening| opening.to == address))
    }

    /// Binds a blocking listener at `address`, for a server of the test's own.
    pub fn listen(&self, address: impl ToSocketAddrs) -> io::Result<TcpListener> {
        let address = address.to_socket_addrs()?.next();
        let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
        self.host(address.ip())?;
        let side = if address.ip().is_loopback() {
            &self.wiring.sender
        } else {
            &self.wiring.outside
        };
        side.run(|| TcpListener::bind(address))?
    }

    /// Puts a host with no open port at `ip`. A program [outside](Self::outside) can then bind it.
    pub fn host(&self, ip: IpAddr) -> io::Result<()> {
        if ip.is_loopback() {
            return Ok(());
        }
        self.wiring.add_host(&self.worker, ip)
    }

    /// Runs `work` off the sender's host. Sockets that it makes and processes that it spawns stay
    /// there, can bind any [host](Self::host)'s address, and get the DNS answers meant for proxies.
    pub fn outside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        self.wiring.outside.run(work)
    }
}

/// A record stays readable after a test's own callback has panicked.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(10, 255, 0, 53);
