//! The service, tested from outside: the real binary, a real PostgreSQL, and mock receivers in a
//! sealed network.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

/// Makes two tests of each function: one on SQLite, and one on PostgreSQL.
macro_rules! on_both_engines {
    ($(fn $name:ident($world:ident) $body:block)+) => {$(
        mod $name {
            use super::*;

            fn test($world: &World) $body

            #[test]
            fn sqlite() {
                World::on_sqlite(test);
            }

            #[test]
            fn postgres() {
                World::on_postgres(test);
            }
        }
    )+};
}

mod commands;
mod console;
mod delivery;
mod fairness;
mod faults;
mod input;
mod manual;
mod openapi;
mod operations;
mod owners;
#[expect(dead_code, reason = "these tests have no Go peer")]
#[path = "../support/packages.rs"]
mod packages;
mod policy;
mod schemas;
mod secrets;
mod signing;
mod support;
mod traces;
mod upgrade;
mod upkeep;
