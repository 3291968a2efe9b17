#![cfg(target_os = "linux")]
//! A sealed network that shows on the wire what a push sender really does.
//!
//! [`sealed`] runs an ordinary `#[test]` again inside fresh user, network, mount and PID
//! namespaces. It needs Linux, but no root. There is no uplink, so mock hosts can safely have
//! really public addresses. The test, its threads and its child processes run on the sender's
//! host; everything else is [outside](Network::outside), across a virtual wire.
//!
//! ```no_run
//! use std::process::Command;
//! use lasthop_lab::{Reply, sealed};
//!
//! // The body of a `#[test]` function.
//! sealed(|net| {
//!     let public = net.https("93.184.215.10:443", &["hooks.example"]).unwrap();
//!     let private = net.http("10.0.0.5:80").unwrap();
//!     net.dns().answer("hooks.example", &[public.ip()]);
//!     public.reply("/hook", Reply::redirect(307, "http://10.0.0.5/admin"));
//!
//!     Command::new("curl")
//!         .args(["--data", "{}", "https://hooks.example/hook", "--cacert"])
//!         .arg(net.ca_file())
//!         .status()
//!         .unwrap();
//!
//!     assert_eq!(public.requests()[0].body, "{}");
//!     assert!(!net.touched(private.ip()).unwrap());
//! });
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Record requests and script replies | [`Network::http`], [`Network::https`], [`Reply`] |
//! | Script names | [`Network::dns`], [`Answer`] |
//! | Go through a mock forward proxy | [`Network::proxy`], [`ProxyOptions`] |
//! | Prove that not even a SYN was sent | [`Network::touched`], [`Network::touched_port`] |
//! | Speak a protocol by hand | [`Network::listen`], [`Network::certificate`] |
//! | Run a real server, such as Squid | [`Network::host`], [`Network::outside`] |
//! | Await inside the test | [`sealed_async`] |
//!
//! [`audit`] builds `lasthop audit` on the same network. On other systems the crate is empty.

pub mod audit;
mod harness;
mod network;
mod seal;

pub use self::harness::{sealed, sealed_async};
pub use self::network::{
    Answer, Certificate, Dns, Network, Proxy, ProxyOptions, ProxyRequest, Receiver, Reply, Request,
};
