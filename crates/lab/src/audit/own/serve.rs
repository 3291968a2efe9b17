//! `lasthop serve`, used over its API as an agent would use it.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Receipt, answer_orders, lasthop, write_settings};
use crate::audit::{
    protocol::{Claim, ClaimKind, Order, PushOrder},
    trial::{AGENT, PATIENCE, wait_until},
};

/// The agent's key. It is declared, since a process to make one would slow every case.
pub(in crate::audit) const AGENT_KEY: &str = "the-key-of-the-agent-inside-the-lab";

/// Becomes the service beside an agent. A retry would reach into a later case, so it makes none.
pub(in crate::audit) fn run_service() -> io::Result<()> {
    Err(service("retry = []")?.exec())
}

pub(in crate::audit) fn drive_serve() -> io::Result<()> {
    let mut server = service("")?.spawn()?;
    let ready = || matches!(call("GET /readyz", None, &Value::Null), Ok((200, _)));
    wait_until(PATIENCE, || {
        ready() || !matches!(server.try_wait(), Ok(None))
    });
    let outcome = answer_orders(|order| match order {
        Order::Push(push) => submit(&push),
        Order::State { task_id } => state(&task_id),
    });
    server.kill()?;
    server.wait()?;
    outcome
}

/// The command that starts the service. `more` goes under `[service]`.
fn service(more: &str) -> io::Result<Command> {
    let settings = write_settings(false)?;
    let key = format!("{{ name = '{AGENT}', role = 'agent', key = '{AGENT_KEY}' }}");
    let section = format!("[service]\nkeys = [{key}]\n{more}\n");
    fs::write(&settings, fs::read_to_string(&settings)? + &section)?;
    let mut service = lasthop(&settings)?;
    service
        .args(["serve", "--listen", ADDRESS])
        .env("LASTHOP_DATA", env::temp_dir().join("data"))
        .stdin(Stdio::null());
    Ok(service)
}

fn submit(push: &PushOrder) -> io::Result<Claim> {
    let task = format!("/v1/tasks/{}", push.task_id);
    demand(&format!("PUT {task}"), &json!({ "owners": [push.owner] }))?;
    let register = format!("POST {task}/pushNotificationConfigs");
    let (status, reply) = call(&register, Some(&push.caller), &push.config)?;
    // The event comes even after a refusal, which must then have left nothing to deliver to.
    demand("POST /v1/events?wait=30s", &push.event)?;
    if (200..300).contains(&status) {
        return Ok(Claim::bare(ClaimKind::Queued));
    }
    let cause = &reply["error"]["details"][0]["metadata"];
    Ok(Claim {
        result: ClaimKind::Refused,
        detail: Some(format!("{status} {cause}")),
        layer: serde_json::from_value(cause["layer"].clone()).ok(),
    })
}

fn state(task_id: &str) -> io::Result<Claim> {
    let list = demand(&format!("GET /v1/deliveries?task={task_id}"), &Value::Null)?;
    let Some(id) = list["deliveries"][0]["id"].as_str() else {
        return Ok(Claim::bare(ClaimKind::Unknown));
    };
    let delivery = demand(&format!("GET /v1/deliveries/{id}"), &Value::Null)?;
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

fn demand(request: &str, body: &Value) -> io::Result<Value> {
    match call(request, None, body)? {
        (200..300, reply) => Ok(reply),
        (status, reply) => Err(io::Error::other(format!("{request}: {status} {reply}"))),
    }
}

/// In HTTP/1.0, where a reply is all that comes before the connection closes.
fn call(request: &str, owner: Option<&str>, body: &Value) -> io::Result<(u16, Value)> {
    let body = if body.is_null() {
        String::new()
    } else {
        body.to_string()
    };
    let owner = owner.map(|owner| format!("Lasthop-Owner: {owner}\r\n"));
    let (owner, length) = (owner.unwrap_or_default(), body.len());
    let message = format!(
        "{request} HTTP/1.0\r\nHost: {ADDRESS}\r\nAuthorization: Bearer {AGENT_KEY}\r\n{owner}\
             Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}"
    );
    #[expect(
        clippy::disallowed_methods,
        reason = "the service under audit, on loopback"
    )]
    let mut stream = TcpStream::connect(ADDRESS)?;
    stream.write_all(message.as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;

    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
    let status = head.split(' ').nth(1).unwrap_or_default();
    let status = status.parse().map_err(io::Error::other)?;
    Ok((status, serde_json::from_str(body).unwrap_or_default()))
}

const ADDRESS: &str = "127.0.0.1:4700";
