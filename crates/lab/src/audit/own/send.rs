//! `lasthop send`, once for each push.

use std::{env, fs, io, path::Path};

use super::{Receipt, answer_orders, lasthop, write_settings};
use crate::audit::{
    credentials::ISSUER,
    protocol::{Claim, ClaimKind, Order, PushOrder},
    trial::AGENT,
};

pub(in crate::audit) fn drive_send() -> io::Result<()> {
    let key = env::var("LAB_SIGNING_KEY").map_err(io::Error::other)?;
    let signing = format!("[signing]\nissuer = \"{ISSUER}\"\nkey = {{ file = \"{key}\" }}\n");
    let settings = write_settings(&signing)?;
    answer_orders(|order| match order {
        Order::Push(push) => send(&settings, &push),
        Order::State { .. } => Err(io::Error::other("nothing was queued")),
    })
}

fn send(settings: &Path, push: &PushOrder) -> io::Result<Claim> {
    let mut command = lasthop(settings)?;
    command.args(["send", "--json", "--agent", AGENT, "--owner", &push.owner]);
    for (option, json) in [("push-config", &push.config), ("event", &push.event)] {
        let file = env::temp_dir().join(option);
        fs::write(&file, json.to_string())?;
        command.arg(format!("--{option}")).arg(file);
    }
    let output = command.output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    eprint!("{complaint}{}", String::from_utf8_lossy(&output.stdout));

    // A script goes by the exit code, so that is the claim.
    let result = match output.status.code() {
        Some(0) => ClaimKind::Ok,
        Some(1 | 3) => ClaimKind::Error,
        Some(2) => {
            return Ok(Claim {
                result: ClaimKind::Refused,
                detail: Some(complaint.trim().to_owned()),
                layer: None,
            });
        }
        _ => return Err(io::Error::other(output.status.to_string())),
    };
    Ok(serde_json::from_slice::<Receipt>(&output.stdout)?.into_claim(result))
}
