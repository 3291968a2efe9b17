//! `lasthop serve`, used over its API as an agent would use it.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::TcpStream,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Receipt, answer_orders, lasthop, write_settings};
use crate::audit::{
    protocol::{Claim, ClaimKind, Order, PushOrder},
    trial::{AGENT, PATIENCE, wait_until},
};

/// In the service's temporary folder.
pub(in crate::audit) const KEY_FILE: &str = "agent.key";

/// Becomes the service beside an agent. A retry would reach into a later case, so it makes none.
pub(in crate::audit) fn run_service() -> io::Result<()> {
    let settings = write_settings(false)?;
    fs::write(
        &settings,
        fs::read_to_string(&settings)? + "[service]\nretry = []\n",
    )?;
    let (key, mut service) = prepare(&settings)?;
    fs::write(env::temp_dir().join(KEY_FILE), key)?;
    Err(service.exec())
}

pub(in crate::audit) fn drive_serve() -> io::Result<()> {
    let (key, mut service) = prepare(&write_settings(false)?)?;
    let mut server = service.spawn()?;
    let api = Api { key };
    let ready = || matches!(api.call("GET /readyz", None, &Value::Null), Ok((200, _)));
    wait_until(PATIENCE, || {
        ready() || !matches!(server.try_wait(), Ok(None))
    });
    let outcome = answer_orders(|order| match order {
        Order::Push(push) => api.push(&push),
        Order::State { task_id } => api.state(&task_id),
    });
    server.kill()?;
    server.wait()?;
    outcome
}

/// A new agent key, and the command that starts the service which knows it.
fn prepare(settings: &Path) -> io::Result<(String, Command)> {
    let data = env::temp_dir().join("data");
    let key = lasthop(settings)?
        .args(["keys", "create", "--role", "agent", "--name", AGENT])
        .env("LASTHOP_DATA", &data)
        .stderr(Stdio::inherit())
        .output()?;
    let mut service = lasthop(settings)?;
    service
        .args(["serve", "--listen", ADDRESS])
        .env("LASTHOP_DATA", &data)
        .stdin(Stdio::null());
    Ok((
        String::from_utf8_lossy(&key.stdout).trim().to_owned(),
        service,
    ))
}

struct Api {
    key: String,
}

impl Api {
    fn push(&self, push: &PushOrder) -> io::Result<Claim> {
        let task = format!("/v1/tasks/{}", push.task_id);
        self.demand(&format!("PUT {task}"), &json!({ "owners": [push.owner] }))?;
        let register = format!("POST {task}/pushNotificationConfigs");
        let (status, reply) = self.call(&register, Some(&push.caller), &push.config)?;
        // The event comes even after a refusal, which must then have left nothing to deliver to.
        self.demand("POST /v1/events?wait=30s", &push.event)?;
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

    fn state(&self, task_id: &str) -> io::Result<Claim> {
        let list = self.demand(&format!("GET /v1/deliveries?task={task_id}"), &Value::Null)?;
        let Some(id) = list["deliveries"][0]["id"].as_str() else {
            return Ok(Claim::bare(ClaimKind::Unknown));
        };
        let delivery = self.demand(&format!("GET /v1/deliveries/{id}"), &Value::Null)?;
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

    fn demand(&self, request: &str, body: &Value) -> io::Result<Value> {
        match self.call(request, None, body)? {
            (200..300, reply) => Ok(reply),
            (status, reply) => Err(io::Error::other(format!("{request}: {status} {reply}"))),
        }
    }

    /// In HTTP/1.0, where a reply is all that comes before the connection closes.
    fn call(&self, request: &str, owner: Option<&str>, body: &Value) -> io::Result<(u16, Value)> {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let owner = owner.map(|owner| format!("Lasthop-Owner: {owner}\r\n"));
        let (key, owner, length) = (&self.key, owner.unwrap_or_default(), body.len());
        let message = format!(
            "{request} HTTP/1.0\r\nHost: {ADDRESS}\r\nAuthorization: Bearer {key}\r\n{owner}\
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
}

const ADDRESS: &str = "127.0.0.1:4700";
