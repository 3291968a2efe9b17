//! `lasthop serve`, used over its API as an agent would use it.

use std::{
    env, io,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Receipt, answer_orders, lasthop, write_settings};
use crate::audit::{
    protocol::{Claim, ClaimKind, Order, PushOrder},
    server::{Client, Ledger, SERVICE_PORT},
    trial::{AGENT, PATIENCE, wait_until},
};

/// The agent's key. It is declared, since a process to make one would slow every case.
pub(in crate::audit) const AGENT_KEY: &str = "the-key-of-the-agent-inside-the-lab";

/// Becomes the service beside an agent. A retry would reach into a later case, so it makes none.
pub(in crate::audit) fn run_service() -> io::Result<()> {
    Err(service("retry = []")?.exec())
}

pub(in crate::audit) fn drive_serve() -> io::Result<()> {
    let client = &Client::new()?;
    let api = Ledger { client };
    let mut server = service("")?.spawn()?;
    let ready = || api.demand("GET /readyz", &Value::Null).is_ok();
    wait_until(PATIENCE, || {
        ready() || !matches!(server.try_wait(), Ok(None))
    });
    let outcome = answer_orders(|order| match order {
        Order::Push(push) => submit(&api, &push),
        Order::State { task_id } => state(&api, &task_id),
    });
    server.kill()?;
    server.wait()?;
    outcome
}

/// The command that starts the service. `more` goes under `[service]`.
fn service(more: &str) -> io::Result<Command> {
    let key = format!("{{ name = '{AGENT}', role = 'agent', key = '{AGENT_KEY}' }}");
    let settings = write_settings(&format!("[service]\nkeys = [{key}]\n{more}\n"))?;
    let mut service = lasthop(&settings)?;
    service
        .args(["serve", "--listen", &format!("127.0.0.1:{SERVICE_PORT}")])
        .env("LASTHOP_DATA", env::temp_dir().join("data"))
        .stdin(Stdio::null());
    Ok(service)
}

fn submit(api: &Ledger<'_>, push: &PushOrder) -> io::Result<Claim> {
    let task = format!("/v1/tasks/{}", push.task_id);
    api.demand(&format!("PUT {task}"), &json!({ "owners": [push.owner] }))?;
    let register = format!("POST {task}/pushNotificationConfigs");
    let reply = api.call(&register, Some(&push.caller), &push.config)?;
    // The event comes even after a refusal, which must then have left nothing to deliver to.
    api.demand("POST /v1/events?wait=30s", &push.event)?;
    if reply.status.is_success() {
        return Ok(Claim::bare(ClaimKind::Queued));
    }
    let error: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let cause = &error["error"]["details"][0]["metadata"];
    Ok(Claim {
        result: ClaimKind::Refused,
        detail: Some(format!("{} {cause}", reply.status.as_u16())),
        layer: serde_json::from_value(cause["layer"].clone()).ok(),
    })
}

fn state(api: &Ledger<'_>, task_id: &str) -> io::Result<Claim> {
    let Some(delivery) = api.deliveries(task_id)?.into_iter().next() else {
        return Ok(Claim::bare(ClaimKind::Unknown));
    };
    let Some(attempt) = delivery["attempts"].as_array().and_then(|all| all.last()) else {
        return Ok(Claim::bare(ClaimKind::Queued));
    };
    eprintln!("{delivery:#}");
    let result = match delivery["state"] == "delivered" {
        true => ClaimKind::Ok,
        false => ClaimKind::Error,
    };
    Ok(serde_json::from_value::<Receipt>(attempt.clone())?.into_claim(result))
}
