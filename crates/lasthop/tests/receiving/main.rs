//! `lasthop listen` and the example receivers, as processes.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod forwarding;
mod harness;
mod listen;
mod peers;
mod they_sign;
mod we_sign;
